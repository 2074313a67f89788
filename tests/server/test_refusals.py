import copy
import pickle

from graphflow.server.refusals import Refusal


def test_a_refusal_can_be_copied_and_pickled():
    refusal = Refusal(422, "it does not fit", [(["input"], "too long")])
    for twin in (copy.deepcopy(refusal), pickle.loads(pickle.dumps(refusal))):
        assert (twin.status, twin.response().body) == (422, refusal.response().body)
