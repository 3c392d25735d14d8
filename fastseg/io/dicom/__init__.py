"""DICOM images, RTSTRUCT and SEG, on pydicom."""
