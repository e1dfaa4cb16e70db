format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - file: notebooks/01_idea
  - caption: Data
    chapters:
      - file: notebooks/02_connectivity
      - file: notebooks/03_cohorts
  - caption: Baselines
    chapters:
      - file: notebooks/04_kernel_ridge
      - file: notebooks/05_network
      - file: notebooks/06_transfer
      - file: notebooks/07_stacking
  - caption: The paper's methods
    chapters:
      - file: notebooks/08_dataset_stacking
      - file: notebooks/09_multilayer
  - caption: Results
    chapters:
      - file: notebooks/10_accuracy
      - file: notebooks/11_significance
      - file: notebooks/12_phenotypes_and_claims
  - caption: Beyond
    chapters:
      - file: notebooks/13_real_brains
      - file: notebooks/14_better_stacker
      - file: notebooks/15_own_study
  - caption: Reference
    chapters:
      - file: book/own-study
      - file: book/inputs
      - file: book/source-models
      - file: book/study-files
      - file: book/saved-files
      - file: book/batch
      - file: book/cluster
      - file: book/differences
      - file: book/api
      - file: book/glossary
      - file: book/references
