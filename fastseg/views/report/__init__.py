"""An HTML page that works offline: one table of all cases, and one small file for each that loads when it is shown."""

from fastseg.views.report.cases import asset_folder, case_path, remove_case, write_case
from fastseg.views.report.page import write_page

__all__ = ["asset_folder", "case_path", "remove_case", "write_case", "write_page"]
