"""DistributedDataParallel on gloo, in two processes."""

import json
import os
import sys

import pytest
import training

pytestmark = pytest.mark.heavy


def test_two_ranks_with_uneven_rows_and_a_resume_train_as_one_process_does(tmp_path):
    import ddp_worker

    numbers = training.numbers(tmp_path / "d", 21)
    printed = training.together(
        ([sys.executable, ddp_worker.__file__, rank, numbers.location, tmp_path], dict(os.environ))
        for rank in "01"
    )
    results = [json.loads(own.splitlines()[-1]) for own in printed]

    model, loader = ddp_worker.new_model(), numbers.loader(4, shuffle=True, seed=4)
    seen = training.flat(ddp_worker.train(model, loader.torch(), 1) for _ in range(2))
    weights = [float(parameter.detach()) for parameter in model.parameters()]
    for rank, result in enumerate(results):
        assert result["seen"] == [batch[rank::2] for batch in seen]
        assert result["weights"] == pytest.approx(weights, rel=1e-9)
    assert results[1]["seen"][-1] == []
    assert sorted(results[0]["shared"] + results[1]["shared"]) == list(range(21))
