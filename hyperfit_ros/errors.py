"""The two ways in which data can be refused."""


class FitError(ValueError):
    """The data support no answer. The message names the cause."""


class InputError(ValueError):
    """A message or file cannot be read. The message names the cause."""


_PACKAGES = {'yaml': 'pyyaml', 'PIL': 'pillow', 'cv2': 'opencv-python-headless'}


def advice_for(error: ModuleNotFoundError) -> str:
    """Return the end of a sentence that names the package to install."""
    module = str(error.name).partition('.')[0]
    return f'needs `pip install {_PACKAGES.get(module, module.replace("_", "-"))}`'
