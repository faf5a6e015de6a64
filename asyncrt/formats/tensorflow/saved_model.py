"""SavedModels. One recipe serves every version: restore the checkpoint, then run the init op."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from asyncrt.formats.tensorflow.attributes import dtype_numbered, shape_dims
from asyncrt.formats.tensorflow.checkpoint import Checkpoint
from asyncrt.formats.tensorflow.definitions import Tensor
from asyncrt.formats.tensorflow.library import Library
from asyncrt.formats.tensorflow.messages import SAVED_MODEL_SCHEMA, read_message
from asyncrt.formats.tensorflow.model import Model, Port, Signature, describe_port
from asyncrt.values.errors import ProgramError

_INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def read_saved_model(
    file: Path, tags: Collection[str] | None, fallback: str | None, outside_assets: bool
) -> Model:
    meta = _choose(read_message(file, SAVED_MODEL_SCHEMA, "SavedModel").meta_graphs, tags)
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op, fallback)
    signatures = {
        name: Signature(
            _ports(library, signature.inputs),
            _ports(library, signature.outputs),
            signature.defaults,
        )
        for name, signature in sorted(meta.signature_def.items())
        if name not in (_INIT_SIGNATURE, _TRAIN_SIGNATURE)
    }
    if not signatures:
        raise ProgramError("the model has no signatures: export it with `signatures=`")
    paths = dict(_assets(library, meta, file.parent, outside_assets))
    init_nodes = _init_nodes(meta)
    model = Model(library, signatures, [init_nodes], paths, list(paths.values()))
    if not init_nodes:
        model.default_set_up = _default_init_steps(meta)
    model.restores_everything = _INIT_SIGNATURE in meta.signature_def
    index = file.parent / "variables" / "variables.index"
    if not os.path.lexists(index):
        message = "the checkpoint is missing, and the model needs its variables"
        model.unset_variables = ProgramError(message, str(index))
    elif saver := meta.saver_def.restore_op_name:
        model.checkpoint = Checkpoint(index)
        model.set_up = [[_node_name(saver)], *model.set_up]
        paths[library.main.tensor(meta.saver_def.filename_tensor_name)] = index.with_suffix("")
    return model


def _choose(metas: Any, tags: Collection[str] | None) -> Any:
    if not metas:
        raise ProgramError("the SavedModel holds no graph")
    if tags is None and len(metas) == 1:
        return metas[0]
    wanted = {"serve"} if tags is None else {tags} if isinstance(tags, str) else set(tags)
    for meta in metas:
        if set(meta.meta_info_def.tags) == wanted:
            return meta
    available = " or ".join(str(sorted(meta.meta_info_def.tags)) for meta in metas)
    raise ProgramError(f"no graph has the tags {sorted(wanted)}; the model has {available}")


def _node_name(name: str) -> str:
    return name.partition(":")[0]


def _init_nodes(meta: Any) -> list[str]:
    if _INIT_SIGNATURE in meta.signature_def:
        names = [info.name for info in meta.signature_def[_INIT_SIGNATURE].outputs.values()]
    else:
        lists = (meta.collection_def[name].node_list.value for name in _INIT_COLLECTIONS)
        names = next(filter(None, lists), [])
    return list(map(_node_name, names))


def _default_init_steps(meta: Any) -> list[list[str]]:
    """What TensorFlow runs for a version 1 model with no init op: local variables, then tables."""
    stored = meta.collection_def["local_variables"].bytes_list.value
    variables = [SAVED_MODEL_SCHEMA.parse("VariableDef", each).initializer_name for each in stored]
    tables = meta.collection_def["table_initializer"].node_list.value
    return [list(map(_node_name, names)) for names in (variables, tables) if names]


def _ports(library: Library, infos: Mapping[str, Any]) -> list[Port]:
    """Describe tensors in order of name. A sparse or ragged one gives a port for each part."""
    ports = []
    for name, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                tensor = getattr(info.coo_sparse, f"{part}_tensor_name")
                ports.append(describe_port(library, f"{name}_{part}", tensor))
        elif parts := info.composite_tensor.components:
            ports += (_port(library, f"{name}_{index}", part) for index, part in enumerate(parts))
        else:
            ports.append(_port(library, name, info))
    return ports


def _port(library: Library, name: str, info: Any) -> Port:
    dtype = dtype_numbered(info.dtype) if info.dtype else None
    return describe_port(library, name, info.name, dtype, shape_dims(info.tensor_shape))


def _assets(
    library: Library, meta: Any, folder: Path, follows_links: bool
) -> Iterator[tuple[Tensor, Path]]:
    packed = meta.collection_def["saved_model_assets"].any_list.value
    assets = meta.asset_file_def or [
        SAVED_MODEL_SCHEMA.parse("AssetFileDef", a.value) for a in packed
    ]
    root = Path(os.path.realpath(folder))
    for asset in assets:
        name = asset.filename
        written = Path(os.path.normpath(root / "assets" / name))
        if "\0" in name or not written.is_relative_to(root):
            raise ProgramError(f"the asset {name!r} lies outside the model's folder")
        path = Path(os.path.realpath(written))
        if not path.is_relative_to(root) and not follows_links:
            raise ProgramError(
                f"the asset {name!r} is a link to {path}, outside the model's folder; if you trust "
                "the model, load it with outside_assets=True (--outside-assets, or for the server "
                "--outside_assets)"
            )
        yield library.main.tensor(asset.tensor_info.name), path
