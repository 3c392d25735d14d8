"""The napari plugin. `launch.view` opens it; `session` holds its logic, and needs neither napari nor Qt."""
