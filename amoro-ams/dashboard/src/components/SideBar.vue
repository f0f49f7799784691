<script setup lang="ts">
import { useRoute } from 'vue-router'
import { canChange, session, signIn } from '@/session'
import BrandMark from './BrandMark.vue'
import StateBadge from './StateBadge.vue'

/** Each with its label, its path and its icon's outline. */
const SECTIONS = [
  ['Lake', '/', 'M2 3h12v10H2zM2 6.5h12M6 6.5V13'],
  ['Jobs', '/jobs', 'M1.5 8h3l2-5 3 10 2-5h3'],
  ['Templates', '/templates', 'M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4'],
  ['Groups', '/groups', 'M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5'],
  [
    'Catalogs',
    '/catalogs',
    'M3 4c0-2.7 10-2.7 10 0S3 6.7 3 4v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0',
  ],
  ['Lineage', '/lineage', 'M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8m2.5-4H8v8h2.5'],
  ['Events', '/events', 'M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5'],
  ['SQL', '/sql', 'M2.5 4l4 4-4 4M8.5 12h5'],
] as const

const route = useRoute()
const isOpen = (path: string) =>
  path === (route.name === 'table' ? '/' : `/${route.path.split('/')[1]}`)
</script>

<template>
  <aside>
    <BrandMark class="mark" />
    <nav aria-label="Sections">
      <RouterLink
        v-for="[label, path, icon] in SECTIONS"
        :key="path"
        :to="path"
        :class="{ open: isOpen(path) }"
      >
        <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true"><path :d="icon" /></svg>
        {{ label }}
      </RouterLink>
    </nav>
    <footer v-if="session.status" class="row muted">
      <small>v{{ session.status.version }}</small>
      <StateBadge v-if="!canChange" state="read-only" />
      <button v-if="session.status.tokens" class="small" @click="signIn('')">Sign out</button>
    </footer>
  </aside>
</template>

<style scoped>
aside {
  position: sticky;
  top: 0;
  display: flex;
  flex-direction: column;
  gap: 20px;
  height: 100vh;
  padding: 26px 10px 16px;
  border-right: 1px solid var(--line);
  background: var(--surface);
}
.mark,
footer {
  padding-inline: 10px;
}
nav {
  display: flex;
  flex: 1;
  flex-direction: column;
  gap: 2px;
}
a {
  display: flex;
  gap: 10px;
  align-items: center;
  padding: 7px 12px;
  border-radius: 6px;
  color: var(--muted);
  font-weight: 500;
  outline-offset: -2px;
}
a:hover {
  background: var(--sunken);
  text-decoration: none;
}
a.open {
  background: color-mix(in srgb, var(--accent) 11%, transparent);
  color: var(--accent);
}
path {
  fill: none;
  stroke: currentColor;
  stroke-width: 1.4;
  stroke-linecap: round;
  stroke-linejoin: round;
}
@media (max-width: 820px) {
  aside {
    position: static;
    flex-flow: row wrap;
    gap: 8px;
    justify-content: space-between;
    height: auto;
    padding: 10px 4px 8px;
    border-right: 0;
    border-bottom: 1px solid var(--line);
  }
  nav {
    flex: 100%;
    flex-flow: row wrap;
    order: 1;
  }
  nav svg {
    display: none;
  }
}
</style>
