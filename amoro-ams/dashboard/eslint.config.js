import js from '@eslint/js'
import vue from 'eslint-plugin-vue'
import ts from 'typescript-eslint'

export default [
  { ignores: ['dist', 'src/api/schema.d.ts'] },
  js.configs.recommended,
  ...ts.configs.strict,
  ...vue.configs['flat/essential'],
  {
    files: ['**/*.vue'],
    languageOptions: { parserOptions: { parser: ts.parser } },
    rules: {
      // TypeScript knows the browser's names.
      'no-undef': 'off',
      // Names and messages come from outside.
      'vue/no-v-html': 'error',
      // The service's content security policy forbids them.
      'vue/no-static-inline-styles': 'error',
    },
  },
]
