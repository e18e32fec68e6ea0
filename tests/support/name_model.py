"""Install the model for `detect.names` into the user's cache, unless it is there."""

from bondgate_deploy.programs.name_model import install
from bondgate_policies.detectors.name_model import CLASSIFIER_FILE, folder


def name_model():
    return folder() if (folder() / CLASSIFIER_FILE).exists() else install(None, print)


if __name__ == "__main__":
    name_model()
