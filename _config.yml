title: Multilayer meta-matching
author: the mmm-lib contributors
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build, runs, build]

# papermill runs the notebooks; the build only renders them.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath, amsmath, substitution]

bibtex_bibfiles: [book/references.bib]

html:
  home_page_in_navbar: true

sphinx:
  config:
    # In place of Jupyter Book's own list, whose sphinx_thebe throws an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinx-mathjax-offline
      - sphinxcontrib.bibtex
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_show_copyright: false
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_output_stderr: warn
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    napoleon_use_rtype: false
    default_role: code
    napoleon_use_ivar: true
    html_theme_options:
      navbar_persistent: []
      use_download_button: true
      use_fullscreen_button: false
      home_page_in_toc: true
      show_toc_level: 1
