# Publishes what `cargo xtask dist` makes, for a tag such as v0.2.0. docs/development/releases.md has the steps.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: rust:1.94-trixie
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Check that the tag is the version
        run: cargo pkgid --package nodeup | grep -F "#${GITHUB_REF_NAME#v}"
      - run: cargo xtask dist
      - name: Give each file a name of its own, and list what is linked in
        run: |
          cargo install --locked cargo-cyclonedx
          mkdir release
          cp dist/*.deb dist/*.rpm release
          for machine in amd64:x86_64 arm64:aarch64; do
            name=release/nodeup-linux-${machine%:*}
            cp "dist/linux/${machine%:*}/nodeup" "$name"
            cp "dist/linux/${machine%:*}/nodeup.xz" "$name.xz"
            cp "dist/linux/${machine%:*}/LICENSES.txt" "$name.LICENSES.txt"
            cargo cyclonedx --format json --target "${machine#*:}-unknown-linux-musl"
            cp crates/nodeup/nodeup.cdx.json "$name.cdx.json"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  # No code of a dependency runs in the job that has the key.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Sign the checksums
        env:
          KEY: ${{ secrets.MINISIGN_KEY }}
        run: |
          sudo apt-get update && sudo apt-get install --yes minisign
          sha256sum nodeup* >SHA256SUMS
          (umask 077 && printf '%s\n' "$KEY" >"$RUNNER_TEMP/key")
          minisign -S -s "$RUNNER_TEMP/key" -m SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes 'See CHANGELOG.md.' ./*
        env:
          GH_TOKEN: ${{ github.token }}
