import json
import shutil
from pathlib import Path

import pytest

from summarize import UserError
from summarize.config.schema import Inference
from summarize.decoding.summarizer import Predictor
from summarize.server.requests import RequestBody
from tests.support import read_json


def request(inputs="word1", **parameters):
    return RequestBody.of(json.dumps({"inputs": inputs, "parameters": parameters}).encode())


def with_template(trained, template):
    folder = shutil.copytree(trained / "model", "model")
    extras = read_json(trained / "model/summarize.json") | {"source_template": template}
    Path(folder, "summarize.json").write_text(json.dumps(extras))
    return Predictor(folder, Inference())


def test_a_bare_text_fills_a_template_of_one_field(trained):
    predictor = with_template(trained, "Note: {text}")
    assert (
        request("a").sources(predictor) == request({"text": "a"}).sources(predictor) == ["Note: a"]
    )


def test_a_template_of_several_fields_refuses_a_bare_text_and_names_them(trained):
    predictor, whole = with_template(trained, "{kind}: {text}"), {"kind": "a", "text": "b"}
    assert request(whole).sources(predictor) == ["a: b"]
    for bare in ("a: b", [whole, "b"]):
        with pytest.raises(UserError, match=r'\{"kind": "\.\.\.", "text": "\.\.\."\}'):
            request(bare).sources(predictor)
    with pytest.raises(UserError, match="no field 'kind'"):
        request({"text": "b"}).sources(predictor)


def test_a_server_that_samples_takes_a_temperature_alone_and_can_be_asked_to_search(trained):
    sampling, plain = (
        Predictor(str(trained), Inference(top_p=0.9)),
        Predictor(str(trained), Inference()),
    )
    texts = ["drug1 symptom2 word3", "word4 drug5"]

    def found(**parameters):
        return sampling(texts, request(**parameters).parameters.settings(sampling.engine.settings))

    assert found(temperature=50) == plain(texts, {"temperature": 50, "top_p": 0.9}) != found()
    assert found(do_sample=False) == found(temperature=0) == plain(texts, {})


def test_the_servers_own_min_length_gives_way_to_a_requests_limit(trained):
    predictor = Predictor(str(trained), Inference(min_length=7, guard=False))
    settings = request(max_length=4).parameters.settings(predictor.engine.settings)
    assert predictor(["drug1"], settings)[0].hit_limit


def test_a_request_can_turn_the_guard_off(trained):
    predictor = Predictor(str(trained), Inference(max_target_length=40, min_length=40))
    plain = Predictor(str(trained), Inference(max_target_length=40, min_length=40, guard=False))
    settings = request(guard=False).parameters.settings(predictor.engine.settings)
    assert predictor(["drug1"], settings) == plain(["drug1"], {}) != predictor(["drug1"], {})
