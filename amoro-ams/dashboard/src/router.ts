import { createRouter, createWebHashHistory } from 'vue-router'
import CatalogsPage from './pages/catalogs/CatalogsPage.vue'
import EventsPage from './pages/events/EventsPage.vue'
import GroupsPage from './pages/groups/GroupsPage.vue'
import JobPage from './pages/jobs/JobPage.vue'
import JobsPage from './pages/jobs/JobsPage.vue'
import NewJobPage from './pages/jobs/NewJobPage.vue'
import TemplatesPage from './pages/jobs/TemplatesPage.vue'
import LakePage from './pages/lake/LakePage.vue'
import LineagePage from './pages/lineage/LineagePage.vue'
import MissingPage from './pages/MissingPage.vue'
import SqlPage from './pages/sql/SqlPage.vue'
import TablePage from './pages/table/TablePage.vue'

export const router = createRouter({
  history: createWebHashHistory(),
  routes: [
    { path: '/', component: LakePage },
    { path: '/tables/:table/:tab?', name: 'table', component: TablePage, props: true },
    { path: '/jobs', component: JobsPage },
    { path: '/jobs/new', component: NewJobPage },
    { path: '/jobs/:id(\\d+)', component: JobPage, props: (to) => ({ id: Number(to.params.id) }) },
    { path: '/templates', component: TemplatesPage },
    { path: '/groups', component: GroupsPage },
    { path: '/catalogs', component: CatalogsPage },
    { path: '/lineage', component: LineagePage },
    { path: '/events', component: EventsPage },
    { path: '/sql', component: SqlPage },
    { path: '/:rest(.*)', component: MissingPage },
  ],
  scrollBehavior: (to, from, saved) => saved ?? (to.path !== from.path && { top: 0 }),
})
