# Lets an overlay's `images` also replace the image that the webhook injects.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
