project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default
    css: styles.css
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid:
      body-width: 920px
      margin-width: 180px

website:
  title: bayesselect
  search: true
  page-navigation: true
  bread-crumbs: false
  navbar:
    background: "#1f4e79"
    foreground: white
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - section: Tutorials
        contents: tutorials/*
      - guide.qmd
      - section: Essays
        contents: essays/*
      - section: Reference
        href: reference.qmd
        contents: reference/*
      - migration.qmd
      - benchmarks.qmd
      - section: Internals
        contents:
          - section: Selection
            contents:
              - section: Reading a table
                contents: selection/read/*
              - section: Terms
                contents: selection/terms/*
              - section: The predictor
                contents: selection/predictor/*
              - section: Fitting
                contents: selection/fit/*
              - section: Appraising
                contents: selection/appraise/*
              - auto: selection/*.ipynb
          - section: The report
            contents: report/*
          - section: Projection
            contents:
              - auto: projection/*.ipynb
              - section: Solvers
                contents: projection/solvers/*
              - section: Search
                contents: projection/search/*
              - section: Validation
                contents: projection/validation/*
              - section: Many groups
                contents: projection/groups/*
          - section: Model averaging
            contents:
              - auto: averaging/*.ipynb
              - section: Gaussian enumeration
                contents: averaging/enumeration/*
              - section: Any family, by a surrogate
                contents: averaging/surrogate/*
              - section: Sampling models
                contents: averaging/sampling/*
              - section: Linked and wide data
                contents: averaging/linked/*
              - section: ExhBMA's interface
                contents: averaging/exhbma/*
          - section: Model comparison
            contents:
              - auto: comparison/*.ipynb
              - section: Evidence
                contents: comparison/evidence/*
              - section: Predictive scores
                contents: comparison/predictive/*
          - section: Permutation importance
            contents:
              - auto: importance/*.ipynb
              - section: Models
                contents: importance/models/*
              - section: Metrics
                contents: importance/metrics/*
              - section: Conditional permutation
                contents: importance/conditional/*
          - section: Adapters
            contents:
              - auto: adapters/*.ipynb
              - section: Tables
                contents: adapters/tables/*
              - section: Bambi
                contents: adapters/bambi/*
              - section: PyMC
                contents: adapters/pymc/*
          - section: The model
            contents: model/*
          - section: Families
            contents:
              - auto: families/*.ipynb
              - section: Continuous outcomes
                contents: families/continuous/*
              - section: Counts
                contents: families/counts/*
              - section: Classes
                contents: families/classes/*
              - section: Censoring and truncation
                contents: families/censoring/*
          - section: Core
            contents: core/*
