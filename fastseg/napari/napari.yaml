name: fastseg
display_name: fastseg
categories: [Segmentation, Annotation, IO]
contributions:
  commands:
    - id: fastseg.panel
      title: Segment and correct a scan
      python_name: fastseg.napari.panel:Panel
    - id: fastseg.reader
      title: Open a scan with fastseg
      python_name: fastseg.napari.reader:reader_for
  widgets:
    - command: fastseg.panel
      display_name: Segment and correct
  readers:
    - command: fastseg.reader
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.hdr", "*.img", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.ima"]
