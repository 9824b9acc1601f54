# shellcheck shell=bash
# Puts images on the node with no registry and no daemon.

: "${state:?}"

# build_image TAG BUILDAH-BUILD-ARGUMENT...
build_image() (
  local tag=$1 work
  shift
  work=$(mktemp -d "$state/image.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  local buildah=(buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs)
  export TMPDIR=$work
  "${buildah[@]}" build --quiet --isolation chroot --pull-never --tag "$tag" "$@"
  "${buildah[@]}" push --quiet "$tag" "docker-archive:$work/image.tar:$tag"
  ctr --address "$state/containerd.sock" --namespace k8s.io images import "$work/image.tar"
)

# The sandbox of every pod, and the tests' stand-in for an app.
build_busybox_image() {
  local context=$state/busybox applet
  mkdir -p "$context"/root/{bin,tmp}
  cp "$(command -v busybox)" "$context/root/bin/busybox"
  for applet in $(busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$context/root/bin/$applet"
  done
  chmod -R a+rX "$context/root"
  chmod 1777 "$context/root/tmp"
  printf '%s\n' 'FROM scratch' 'COPY root /' 'ENV PATH=/bin' 'CMD ["sleep", "2147483647"]' >"$context/Dockerfile"
  build_image localhost/busybox:test "$context"
}
