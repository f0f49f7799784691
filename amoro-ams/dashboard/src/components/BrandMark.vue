<template>
  <span class="brand">
    <svg viewBox="0 0 24 24" width="24" height="24" aria-hidden="true">
      <rect width="24" height="24" rx="6" fill="#0f6fb8" />
      <path d="M10 7h4M8 12h8M6 17h12" stroke="#fff" stroke-width="2.4" stroke-linecap="round" />
    </svg>
    amoro
  </span>
</template>

<style scoped>
.brand {
  display: flex;
  gap: 9px;
  align-items: center;
  font-size: 1.05rem;
  font-weight: 650;
}
</style>
