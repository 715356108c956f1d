"""Roll out a new schema to a running server, while its old clients go on working."""

import shutil
import tempfile

import fsm_guide as fg

vocabulary = fg.Vocabulary.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
version_1 = fg.JsonSchema({"enum": ["billing", "sales"]})
version_2 = fg.JsonSchema({"enum": ["billing", "sales", "legal"]})

with tempfile.TemporaryDirectory() as folder:
    new, old = f"{folder}/new.bundle", f"{folder}/old.bundle"
    fg.compile_many({"team": version_1}, vocabulary, output=new)
    shutil.copyfile(new, old)

    with fg.BackgroundCompiler(vocabulary, bundle=[new, old], bundle_only=True) as server:
        print("Before:", server.submit(version_2).exception())

        fg.compile_many({"team": version_2}, vocabulary, output=new)  # No restart.
        print("A new client:", server.submit(version_2).result())
        print("An old client:", server.submit(version_1).result())

        reworded = fg.JsonSchema({"description": "Who answers.", **version_2.schema})
        print("A new description:", server.submit(reworded).result())
