format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - file: notebooks/01_idea
        title: The idea
  - caption: Data
    chapters:
      - file: notebooks/02_connectivity
        title: Connectivity
      - file: notebooks/03_cohorts
        title: The cohorts
  - caption: Baselines
    chapters:
      - file: notebooks/04_kernel_ridge
        title: Kernel ridge
      - file: notebooks/05_network
        title: The source network
      - file: notebooks/06_transfer
        title: Transfer learning
      - file: notebooks/07_stacking
        title: Stacking
  - caption: The paper's methods
    chapters:
      - file: notebooks/08_dataset_stacking
        title: Dataset stacking
      - file: notebooks/09_multilayer
        title: Multilayer meta-matching
  - caption: Results
    chapters:
      - file: notebooks/10_accuracy
        title: Accuracy (Figures 4, 5)
      - file: notebooks/11_significance
        title: Significance (Tables 2, 3)
      - file: notebooks/12_phenotypes_and_claims
        title: Gains, importance, claims (Figures 6, 7)
  - caption: Beyond
    chapters:
      - file: notebooks/13_real_brains
        title: Real brains
      - file: notebooks/14_better_stacker
        title: A better stacker
      - file: notebooks/15_own_study
        title: Your own study
  - caption: Reference
    chapters:
      - file: book/own-study
      - file: book/inputs
      - file: book/source-models
      - file: book/study-files
      - file: book/saved-files
      - file: book/batch
      - file: book/cluster
      - file: book/simulator
      - file: book/full-size
      - file: book/benchmarks
      - file: book/differences
      - file: book/api
      - file: book/glossary
      - file: book/references
