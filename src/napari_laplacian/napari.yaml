name: napari-laplacian
display_name: Laplacian
visibility: public
categories: [Segmentation, Annotation, Image Processing, IO]
contributions:
  commands:
    - id: napari-laplacian.dirichlet
      title: Segment from seeds (Dirichlet)
      python_name: napari_laplacian.widgets.docks.dirichlet:DirichletWidget
    - id: napari-laplacian.ncut
      title: Find regions by normalized cuts (NCut)
      python_name: napari_laplacian.widgets.docks.partitioning:NCutWidget
    - id: napari-laplacian.isoperimetric
      title: Find compact regions (Isoperimetric)
      python_name: napari_laplacian.widgets.docks.partitioning:IsoperimetricWidget
    - id: napari-laplacian.cl_shape
      title: Find an object by its shape (CL-Shape)
      python_name: napari_laplacian.widgets.docks.cl_shape:CLShapeWidget
    - id: napari-laplacian.train_shape
      title: Train shape model
      python_name: napari_laplacian.widgets.docks.train_shape:TrainShapeWidget
    - id: napari-laplacian.split
      title: Split objects
      python_name: napari_laplacian.widgets.docks.split_objects:SplitWidget
    - id: napari-laplacian.graph_filter
      title: Filter along a graph
      python_name: napari_laplacian.widgets.docks.graph_filter:GraphFilterWidget
    - id: napari-laplacian.space_variant
      title: Resample an image on a retina or on superpixels
      python_name: napari_laplacian.widgets.docks.space_variant:SpaceVariantWidget
    - id: napari-laplacian.get_reader
      title: Open an image with its geometry
      python_name: napari_laplacian.widgets.contributions.reader:get_reader
    - id: napari-laplacian.write_nifti
      title: Save labels as NIfTI
      python_name: napari_laplacian.widgets.contributions.writers:write_nifti
    - id: napari-laplacian.write_tiff
      title: Save labels as TIFF
      python_name: napari_laplacian.widgets.contributions.writers:write_tiff
    - id: napari-laplacian.write_ome_zarr
      title: Save labels as OME-Zarr
      python_name: napari_laplacian.widgets.contributions.writers:write_ome_zarr
    - id: napari-laplacian.open_labels
      title: Open labels with geometry…
      python_name: napari_laplacian.widgets.contributions.reader:open_labels
    - id: napari-laplacian.save_labels
      title: Save labels with geometry…
      python_name: napari_laplacian.widgets.contributions.writers:save_labels
    - id: napari-laplacian.nuclei_2d
      title: Open the 2-D nuclei sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_nuclei_2d
    - id: napari-laplacian.nuclei_3d
      title: Open the 3-D nuclei sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_nuclei_3d
    - id: napari-laplacian.coins
      title: Open the coins sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_coins
    - id: napari-laplacian.corrupted_ellipse
      title: Open the corrupted ellipse sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_corrupted_ellipse
    - id: napari-laplacian.bean_2d
      title: Open the 2-D bean sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_bean_2d
    - id: napari-laplacian.bean_3d
      title: Open the 3-D bean sample
      python_name: napari_laplacian.widgets.contributions.sample_data:load_bean_3d
  widgets:
    - command: napari-laplacian.dirichlet
      display_name: Dirichlet
    - command: napari-laplacian.ncut
      display_name: NCut
    - command: napari-laplacian.isoperimetric
      display_name: Isoperimetric
    - command: napari-laplacian.cl_shape
      display_name: CL-Shape
    - command: napari-laplacian.train_shape
      display_name: Train shape model
    - command: napari-laplacian.split
      display_name: Split objects
    - command: napari-laplacian.graph_filter
      display_name: Graph filter
    - command: napari-laplacian.space_variant
      display_name: Space-variant view
  readers:
    - command: napari-laplacian.get_reader
      filename_patterns: ["*.nii", "*.nii.gz", "*.tif", "*.tiff", "*.zarr", "*.png", "*.jpg", "*.jpeg"]
      accepts_directories: true
  writers:
    - command: napari-laplacian.write_nifti
      display_name: NIfTI labels with geometry
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii]
    - command: napari-laplacian.write_tiff
      display_name: TIFF labels with geometry
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .ome.tif, .ome.tiff]
    - command: napari-laplacian.write_ome_zarr
      display_name: OME-Zarr labels with geometry
      layer_types: [labels]
      filename_extensions: [.ome.zarr, .zarr]
  sample_data:
    - command: napari-laplacian.nuclei_2d
      key: nuclei_2d
      display_name: Nuclei with seeds (2-D)
    - command: napari-laplacian.nuclei_3d
      key: nuclei_3d
      display_name: Nuclei with seeds (3-D)
    - command: napari-laplacian.coins
      key: coins
      display_name: Coins with seeds (2-D)
    - command: napari-laplacian.corrupted_ellipse
      key: corrupted_ellipse
      display_name: Corrupted ellipse with training masks (2-D)
    - command: napari-laplacian.bean_2d
      key: bean_2d
      display_name: Bean with training masks (2-D)
    - command: napari-laplacian.bean_3d
      key: bean_3d
      display_name: Bean with training masks (3-D)
  menus:
    napari/layers/segment:
      - command: napari-laplacian.dirichlet
      - command: napari-laplacian.ncut
      - command: napari-laplacian.isoperimetric
      - command: napari-laplacian.cl_shape
      - command: napari-laplacian.train_shape
      - command: napari-laplacian.split
    napari/layers/filter:
      - command: napari-laplacian.graph_filter
    napari/layers/visualize:
      - command: napari-laplacian.space_variant
    napari/file/io_utilities:
      - command: napari-laplacian.open_labels
      - command: napari-laplacian.save_labels
