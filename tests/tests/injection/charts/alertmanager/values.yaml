config:
  templates: [/etc/alertmanager/*.tmpl]
  route: {group_wait: 10s}
