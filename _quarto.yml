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
          - section: One call
            contents: report/*
          - section: Projection
            contents: projection/**
          - section: Model averaging
            contents: averaging/**
          - section: Model comparison
            contents: comparison/**
          - section: Permutation importance
            contents: importance/**
          - section: Adapters
            contents: adapters/**
          - section: The model
            contents: model/*
          - section: Families
            contents: families/**
          - section: Core
            contents: core/*
