import './styles/base.css'
import './styles/controls.css'
import './styles/layout.css'
import './styles/table.css'
import { createApp } from 'vue'
import App from './App.vue'
import { router } from './router'

createApp(App).use(router).mount('#app')
