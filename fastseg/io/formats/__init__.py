"""One module for each file format but DICOM."""
