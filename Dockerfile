# One static binary on an empty image, for linux/amd64 or linux/arm64.
#
# BUILDER is any image with cargo, a C compiler and the static C library. It builds for its own
# architecture, so another platform takes a machine of that kind or emulation.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN flags=$(agent/static-flags) \
    && cargo rustc --release --locked --package laminate-agent --bin laminate -- $flags \
    && install -m 755 target/release/laminate /laminate

FROM scratch
LABEL org.opencontainers.image.title="Laminate" \
      org.opencontainers.image.description="One merged, always-current set of config files for a Kubernetes workload" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /laminate /laminate
# A number, so that kubelet can check `runAsNonRoot`.
USER 65532:65532
ENTRYPOINT ["/laminate"]
