# Helm 4 takes a post-renderer only as a plugin. This one runs the `laminate` on the PATH.
apiVersion: v1
type: postrenderer/v1
name: laminate
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: laminate
      args: [inject, -f, "-"]
