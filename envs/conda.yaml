# The libraries of the workflow's jobs, for `--sdm conda`. They take unsculpt itself from the main process.
channels:
  - conda-forge
dependencies:
  - python =3.11
  - aiohttp >=3.9
  - awkward >=2.7
  - correctionlib >=2.6
  - fsspec >=2024.6
  - h5py >=3.10
  - hdf5plugin >=4.4
  - hist-base >=2.8
  - iminuit >=2.30
  - jinja2 >=3.1
  - lazy-loader >=0.4
  - matplotlib-base >=3.10
  - mplhep >=1.0
  - nflows >=0.14
  - numpy >=2.0
  - onnx >=1.16
  - onnxruntime >=1.18
  - pyarrow >=17
  - pydantic >=2.12
  - pyhf >=0.7.6
  - pytorch >=2.6
  - pyyaml >=6
  - safetensors >=0.4
  - scikit-learn >=1.6
  - scipy >=1.15
  - tabulate >=0.9
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - uproot >=5.7
  - vector >=1.5
  - pip
  - pip:
      # The wheels that requirements.txt pins, so that both set-ups simulate the same jets.
      - catboost==1.2.10
      - fastjet==3.5.2.0
      - pythia8mc==8.319.0; python_version < '3.16' and (sys_platform == 'linux' and platform_machine == 'x86_64' or sys_platform == 'darwin' and platform_machine == 'arm64' and 'Version 20.' not in platform_version and 'Version 21.' not in platform_version and 'Version 22.' not in platform_version and 'Version 23.' not in platform_version)
