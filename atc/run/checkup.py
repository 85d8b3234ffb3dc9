"""Whether a worker on another machine would train what this process would."""

from collections.abc import Sequence

from atc.plugin.source import code_digest
from atc.run.entries import Entry
from atc.run.jobs import Inspect, Job, Prepare, own_digest
from atc.run.machine import Answer, Needs
from atc.run.pool import Host, Pool


class Unfit(Exception):
    """The message follows the worker's name."""


class Checkup:
    def __init__(self, sizes: Sequence[Entry], language: str) -> None:
        self._models = {size.model.name: size.model for size in sizes}
        self._preparations = {
            size.default.model_dump_json(): (size.name, Prepare(setup=size.default, language=language))
            for size in sizes
            if size.model.requires or size.model.defines("prepare")
        }
        self._answers: dict[Host, list[Answer]] = {}

    async def examine(self, pool: Pool, host: Host) -> None:
        """Raises `Unfit` if the host's code differs. A host that is lost meanwhile passes."""

        async def ask(job: Job) -> Answer:
            return await pool.ask(host, job, Needs(), lambda *_: None) or {}

        answer = await ask(Inspect(plugins=list(self._models)))
        if "failure" in answer:
            raise Unfit(f"cannot load the plugins: {answer['failure']}")
        if found := answer.get("result"):
            if found["atc"] != own_digest():
                raise Unfit("has another build of atc, under the same version number")
            if lacking := self._models.keys() - found["plugins"].keys():
                raise Unfit(f"lacks the plugin {', '.join(sorted(lacking))}{found['broken']}")
            for name, model in self._models.items():
                if found["plugins"][name] != code_digest(model, pool.site.classes):
                    raise Unfit(f"has another version of the plugin {name}, or of a library that it imports")
            self._answers[host] = [await ask(job) for _, job in self._preparations.values()]

    def compare(self, host: Host) -> None:
        """Raises `Unfit` if it lacks a module or an encoder that another host has. What all lack is a skip."""
        for number, answer in enumerate(self._answers.get(host, ())):
            name, _ = list(self._preparations.values())[number]
            settled = next((own[number] for own in self._answers.values() if "result" in own[number]), answer)
            if cause := "result" in settled and (answer.get("skip") or answer.get("failure")):
                raise Unfit(f"cannot train {name}, unlike other workers: {cause}")
            if "result" in answer and answer != settled:
                keys = [key for key, value in settled["result"].items() if answer["result"][key] != value]
                raise Unfit(f"would train {name} with another {' and '.join(keys)} than other workers")
