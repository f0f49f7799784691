<template>
  <p class="loading muted" role="status">Loading…</p>
</template>

<style scoped>
.loading {
  display: flex;
  gap: 8px;
  align-items: center;
  justify-content: center;
  padding: 40px;
}
.loading::before {
  content: '';
  width: 14px;
  height: 14px;
  border: 2px solid var(--line);
  border-top-color: var(--accent);
  border-radius: 50%;
  animation: spin 0.9s linear infinite;
}
@keyframes spin {
  to {
    rotate: 1turn;
  }
}
</style>
