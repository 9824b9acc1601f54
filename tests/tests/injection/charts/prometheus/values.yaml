server:
  global: {scrape_interval: 1m}
