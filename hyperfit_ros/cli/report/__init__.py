"""The evidence for a calibration as one web page, which needs no other file."""

from hyperfit_ros.cli.report.page import write_report

__all__ = ['write_report']
