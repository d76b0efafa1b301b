import pytest

from lab.clouds.divergences import kale, kkl


@pytest.fixture(scope="module", params=["as chosen", "features"])
def either_method(request):
    """Small clouds go through their Gram matrix, so their tests are repeated through features."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (kkl, kale) if request.param == "features" else ():
            patch.setattr(module, "suits_gram", lambda *_: False)
        yield
