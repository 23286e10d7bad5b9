# Where compose.yaml gets Silt's image. Compose has no "if", so its services extend one of these, chosen by whether SILT_IMAGE is set.
services:
  # silt:local is built here, and no registry has it.
  builds:
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: never
  shares:
    pull_policy: never

  # An image that SILT_IMAGE names is pulled, and --build does not replace it.
  builds-given:
    pull_policy: missing
  shares-given:
    pull_policy: missing
