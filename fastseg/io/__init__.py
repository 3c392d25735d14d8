"""Reading and writing users' files. A format's library is imported only when a file of that format is met."""

from fastseg.io import atomic, names, tables
from fastseg.io.convert import to_nibabel, to_simpleitk
from fastseg.io.datasets.dataset import Dataset, dataset_from_pairs, read_dataset
from fastseg.io.datasets.dataset_json import label_names
from fastseg.io.datasets.finding import find_images, find_labels
from fastseg.io.describe import describe
from fastseg.io.formats.points import read_corrections, read_points
from fastseg.io.images import as_volume, input_files, read_image
from fastseg.io.labels import as_label_frames, as_segmentation, read_label_frames, read_labels, read_legend, read_start
from fastseg.io.legend import Legend
from fastseg.io.merging import merge
from fastseg.io.sidecar import SIDECAR, write_sidecar
from fastseg.io.suffixes import FORMATS, case_name, output_paths
from fastseg.io.writing import write_image, write_labels

__all__ = [
    "FORMATS",
    "SIDECAR",
    "Dataset",
    "Legend",
    "as_label_frames",
    "as_segmentation",
    "as_volume",
    "atomic",
    "case_name",
    "dataset_from_pairs",
    "describe",
    "find_images",
    "find_labels",
    "input_files",
    "label_names",
    "merge",
    "names",
    "output_paths",
    "read_corrections",
    "read_dataset",
    "read_image",
    "read_label_frames",
    "read_labels",
    "read_legend",
    "read_points",
    "read_start",
    "tables",
    "to_nibabel",
    "to_simpleitk",
    "write_image",
    "write_labels",
    "write_sidecar",
]
