# The library and the book's tools, for conda and Binder.
name: mmm
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.15
  - filelock>=3.13
  - h5py>=3.11
  - jinja2>=3.1
  - joblib>=1.4
  - lazy-loader>=0.4
  - matplotlib-base>=3.8.4
  - nibabel>=5.2
  - nilearn>=0.12
  - numba>=0.60
  - numpy>=2.0
  - openpyxl>=3.1
  - optuna>=4.0
  - pandas>=2.2.2
  - psutil>=5.9
  - pydantic>=2.6
  - pytorch-cpu>=2.6
  - safetensors>=0.4
  - scikit-learn>=1.6
  - scipy>=1.13
  - seaborn-base>=0.13
  - threadpoolctl>=3.3
  - tqdm>=4.66
  - ipykernel
  - ipywidgets
  - jupyter-book>=1.0.4,<2
  - jupyterlab
  - papermill>=2.6
  - pip
  - pip:
      - --editable .[book]
