apiVersion: v1
kind: ConfigMap
metadata:
  name: nginx-base
  namespace: edge
  labels:
    laminate.dev/stack: nginx
data:
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      server {
        listen 8443 ssl;
        ssl_certificate /etc/laminate/tls/tls.crt;
        ssl_certificate_key /etc/laminate/tls/tls.key;
        include /etc/laminate/conf.d/*.conf; # One file for each team's layer.
        return 200 "hello\n";
      }
    }
