# What building trainfare needs. `make` installs it into .env/build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler=2.0
  - sysroot_linux-64=2.28 # the oldest glibc that the program runs on
  - cmake=4.3
  - ninja=1.13
  - patchelf=0.19
  - cli11=2.7
  - eigen=5.0
  - fmt=12.2
  - gtest=1.17
  - libcrc32c=1.1
  - libhwy=1.4
  - nlohmann_json=3.12
  - onednn-cpu-threadpool=3.13
  - openssl=3.6
  - rapidcheck=2023.4.13
  - rclone=1.73
  - re2=2025.11
  - xxhash=0.8
  - libcurl=8.20 # later builds bring in ICU, 14 MB of the package
  - libarchive=3.8 # linked statically for the same reason, so it needs the five below
  - bzip2=1.0
  - libiconv=1.18
  - liblzma-devel=5.8
  - zlib=1.3
  - zstd=1.5
