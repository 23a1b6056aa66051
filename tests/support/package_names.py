"""What programs compile against in the component package. Run as a module at a release, it records that."""

from pathlib import Path

from eks_gpu.package.schema import PLATFORM, package_schema

RECORD = Path(__file__).parents[1] / "data" / "package-names.txt"


def promises():
    """One line for each key and each word. A later version may add lines, and may not lose one."""
    schema = package_schema()
    platform = schema["resources"][PLATFORM]
    arguments = {"properties": platform["inputProperties"], "required": platform["requiredInputs"]}
    for token, kind in {**schema["types"], PLATFORM: platform, f"{PLATFORM}Args": arguments}.items():
        owner = token.rpartition(":")[2]
        yield from (f"{owner}.{word['name']} = {word['value']}" for word in kind.get("enum", ()))
        for name, value in kind.get("properties", {}).items():
            yield f"{owner}.{name}{'' if name in kind['required'] else '?'}: {written(value)}"


def written(value):
    if "oneOf" in value:
        return " | ".join(map(written, value["oneOf"]))
    if "$ref" in value:
        return value["$ref"].replace("/", ":").rpartition(":")[2]
    if "items" in value:
        return f"list<{written(value['items'])}>"
    if "additionalProperties" in value:
        return f"map<{written(value['additionalProperties'])}>"
    return value["type"]


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(promises())))
