import { readFileSync } from 'node:fs'
import vue from '@vitejs/plugin-vue'
import { defineConfig } from 'vite'

const notices = ['vue', 'vue-router'].map(
  (name) => `/*! ${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}*/`,
)

// The binary embeds index.html, app.js and app.css, and nothing else.
export default defineConfig({
  base: './',
  plugins: [vue({ features: { optionsAPI: false } })],
  resolve: { alias: { '@': '/src' } },
  server: { proxy: { '/api': 'http://127.0.0.1:1630' } },
  build: {
    modulePreload: false,
    rolldownOptions: {
      output: {
        entryFileNames: 'app.js',
        assetFileNames: 'app[extname]',
        postBanner: notices.join('\n'),
      },
    },
  },
})
