"""Reads the `detection` command's COCO files and VOC or YOLO folders, in any combination, into tables."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from polars_eval.cli.image_lists import Images, list_images
from polars_eval.core.errors import listed
from polars_eval.core.labels import is_text
from polars_eval.core.problems import Problem, arg
from polars_eval.detection.cautions import SAMPLE
from polars_eval.detection.match_table import match
from polars_eval.io.coco import CocoFile
from polars_eval.io.label_files import files_by_name, find_images
from polars_eval.io.tables import require_selection
from polars_eval.io.voc import read_voc, read_voc_images
from polars_eval.io.yolo import names_by_number, read_yolo

_IMAGE, _CLASS = "image_id", "category_id"


def _format(path: Path) -> Literal["COCO", "VOC", "YOLO"]:
    return "COCO" if path.is_file() else "VOC" if files_by_name(path, [".xml"]) else "YOLO"


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """The inputs of the `detection` command.

    Attributes:
        models: The detections, by a model name taken from their path.
        shapes: The arguments that say whether to evaluate boxes or masks, and which column marks crowds.
        paths: The path of the truths, followed by those of the detections.
    """

    truths: pl.DataFrame
    models: dict[str, pl.DataFrame]
    images: Images
    categories: pl.DataFrame | None
    shapes: dict[str, Any]
    paths: Sequence[Path]

    @property
    def detections(self) -> Any:
        return self.models if len(self.models) > 1 else next(iter(self.models.values()))

    @property
    def options(self) -> dict[str, Any]:
        return {"images": self.images.table, "categories": self.categories, **self.shapes}

    @property
    def class_names(self) -> dict[Any, Any] | None:
        if self.categories is None or "name" not in self.categories:
            return None
        return dict(self.categories.select("id", "name").rows())

    def selected(self, where: pl.Expr) -> "LabelledImages":
        """A copy with only the images that meet `where`, and their boxes."""
        images = self.images.table.lazy()
        require_selection(images.filter(where), f"`{self.images.path}`")
        # A box on an image that is not listed at all stays, so that it is still an error.
        left_out = images.remove(where).collect()["id"].cast(pl.String).implode()

        def kept(boxes: pl.DataFrame) -> pl.DataFrame:
            return boxes.remove(pl.col(_IMAGE).cast(pl.String).is_in(left_out))

        selected = replace(self.images, table=images.filter(where).collect())
        return replace(self._with_boxes(kept), images=selected)

    def with_class_names(self) -> "LabelledImages":
        """A copy with class names instead of COCO ids. A missing or repeated name gets its id added."""
        names = self.class_names
        if names is None:
            return self
        counts = Counter(names.values())
        texts = {
            id_: str(name) if name and counts[name] == 1 else f"{name or 'class'} ({id_})"
            for id_, name in names.items()
            if id_ is not None
        }

        def named(boxes: pl.DataFrame) -> pl.DataFrame:
            ids = pl.col(_CLASS)
            return boxes.with_columns(ids.replace_strict(texts, default=pl.format("({})", ids)))

        return replace(self._with_boxes(named), categories=pl.DataFrame({"id": list(texts.values())}))

    def _with_boxes(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "LabelledImages":
        """A copy with `change` applied to the truths and to each model's detections, if they have rows."""

        def changed(boxes: pl.DataFrame) -> pl.DataFrame:
            return change(boxes) if boxes.height else pl.DataFrame()

        models = {model: changed(found) for model, found in self.models.items()}
        return replace(self, truths=changed(self.truths), models=models)

    def naming_files(self) -> AbstractContextManager[None]:
        """Inside this context, errors name the user's files instead of the library's arguments."""
        arguments = ["truths", *(f"detections[{name!r}]" for name in self.models)]
        files = dict(zip(arguments, self.paths, strict=True))
        return _naming(files | {"detections": self.paths[1], "images": self.images.path})


@contextmanager
def _naming(files: dict[str, Path]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        problem = Problem.of(error)
        for argument, path in files.items():
            problem = problem.replacing(arg(argument), f"`{path}`")
        raise ValueError(problem) from None


def read_labels(
    truths: Path,
    detections: Sequence[Path],
    *,
    image_lists: Sequence[Path],
    names: Path | None,
    masks: bool,
    columns: Sequence[str],
    protocol: str | None,
) -> LabelledImages:
    """Read the truths, the detections and the images. `columns` are the image columns that are needed."""
    paths = [truths, *detections]
    folders = list(filter(Path.is_dir, paths))
    if masks and folders:
        raise ValueError(f"`--masks` needs COCO files, but `{folders[0]}` is a folder; score its boxes")
    if names and not folders:
        raise ValueError(
            "`--names` is for VOC and YOLO folders, and COCO files list their classes; leave it out"
        )
    known = names_by_number(names) if names else None
    file = None
    own = None
    if truths.is_file():
        file = CocoFile(truths)
        own = file.section_table("images")
    elif _format(truths) == "VOC":
        own = read_voc_images(truths)
    sides = ["width", "height"] if "YOLO" in map(_format, paths) else []
    images = list_images(truths, own, image_lists, [*sides, *columns])
    if file is None:
        true = _from_folder(truths, images, known)
        categories = None
    else:
        true, categories = _from_coco(file, images, masks)
    # The parsed file is far larger than its frames.
    del file

    models: dict[str, pl.DataFrame] = {}
    short = [path.resolve().name for path in detections]
    for index, path in enumerate(detections):
        if path.is_dir():
            found = _from_folder(path, images, known)
        else:
            results = CocoFile(path)
            found, its_categories = _from_coco(results, images, masks)
            _require_same_ids(categories, its_categories, "name", path)
            if truths.is_dir():
                found = _with_image_ids(found, images, path)
                found = _with_names(true, found, its_categories, known, images, path)
            else:
                _require_same_ids(images.table, results.optional_table("images"), "file_name", path)
            del results
        if found.is_empty():
            found = pl.DataFrame()
        elif "score" not in found:
            raise ValueError(
                f"`{path}` has no `score` for its boxes; give the truths first, and save each detection with "
                "its confidence score"
            )
        elif path.is_dir() or truths.is_dir():
            found = _with_class_ids(true, categories, found, path)
        name = short[index] if len(set(short)) == len(short) else str(path)
        models[f"{name} ({index + 1})" if name in models else name] = found

    shapes = {"mask": "mask"} if masks else {"box_format": "xywh"}
    if protocol in ("voc", "voc11") and _format(truths) == "VOC" and "difficult" in true:
        shapes["crowd"] = "difficult"
    return LabelledImages(true, models, images, categories, shapes, paths)


def _from_coco(file: CocoFile, images: Images, masks: bool) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The annotations of a COCO file, and its categories if it has any."""
    boxes = file.annotations(masks=masks, images=images.table)
    categories = file.optional_table("categories")
    if categories is not None and not boxes.is_empty():
        # Some tools quote the ids in only one of a file's sections.
        categories = categories.cast({"id": boxes.schema[_CLASS]}, strict=False)
    return boxes, categories


def _from_folder(folder: Path, images: Images, names: dict[int, str] | None) -> pl.DataFrame:
    """The boxes of a VOC or YOLO folder, with each file name replaced by its image's id."""
    image_names = images.distinct_names()
    ids = images.table["id"]
    with _naming({"images": images.path}):
        if _format(folder) == "YOLO":
            boxes = read_yolo(folder, images=images.table.with_columns(id=image_names), names=names)
            return boxes.with_columns(boxes[_IMAGE].replace_strict(image_names, ids, return_dtype=ids.dtype))
        boxes = read_voc(folder)
    rows = find_images(boxes[_IMAGE], image_names, folder, are_files=True)
    if len(unlisted := boxes[_IMAGE].filter(rows.is_null())):
        raise ValueError(
            f"`{folder / unlisted[0]}.xml` is for an image that `{images.path}` lacks; add it there"
        )
    return boxes.with_columns(image_id=ids.gather(rows))


def _with_image_ids(found: pl.DataFrame, images: Images, path: Path) -> pl.DataFrame:
    """The detections of a COCO file whose image ids are file names, with the ids that `images` has."""
    ids = images.table["id"]
    names = found[_IMAGE].cast(pl.String)
    rows = find_images(names, ids, path)
    if len(unlisted := names.filter(rows.is_null())):
        raise ValueError(
            f"`{path}` has the image {unlisted[0]!r}, which `{images.path}` lacks (it has "
            f"{listed(ids, most=3)}); use each photo's name without its extension as the id, and list every "
            "image with `--images`"
        )
    return found.with_columns(image_id=ids.gather(rows))


def _with_names(
    true: pl.DataFrame,
    found: pl.DataFrame,
    own: pl.DataFrame | None,
    names: dict[int, str] | None,
    images: Images,
    path: Path,
) -> pl.DataFrame:
    """Detections with names for their class numbers, from their `own` categories or from `--names`."""
    classes = found[_CLASS]
    if not classes.dtype.is_integer():
        return found
    if own is not None and "name" in own and is_text(true.schema[_CLASS]):
        return found.with_columns(
            classes.replace_strict(own["id"], own["name"], default=classes.cast(pl.String))
        )
    if names is None:
        return found
    if len(unnamed := (~classes.is_in(list(names))).arg_true()):
        entry = unnamed[0]
        raise ValueError(
            f"entry {entry} (from 0) of `{path}` has the class {classes[entry]}, outside the "
            f"{len(names):,} of `--names`, which count from 0; if its classes count from 1, as in "
            "Ultralytics' predictions.json, subtract 1 from each, or else list them all"
        )
    if "score" in found:
        # Only numbers can show that the detections count from 1, and `match` raises if they do.
        numbers = pl.col(_CLASS).replace_strict(
            {name: number for number, name in names.items()}, default=None
        )
        with warnings.catch_warnings(action="ignore"):
            match(
                true.with_columns(numbers),
                found.top_k(SAMPLE, by="score"),
                box_format="xywh",
                images=images.table,
            )
    return found.with_columns(classes.replace_strict(names, return_dtype=pl.String))


def _with_class_ids(
    true: pl.DataFrame, categories: pl.DataFrame | None, found: pl.DataFrame, path: Path
) -> pl.DataFrame:
    """Detections with their class names replaced by COCO ids, if the truths have categories."""
    classes = found[_CLASS]
    if is_text(classes.dtype) and categories is not None and "name" in categories:
        ids = dict(categories.select(pl.col("name").cast(pl.String), "id").rows())
        if unknown := sorted(set(classes.unique()) - set(ids)):
            raise ValueError(
                f"`{path}` has the classes {listed(unknown)}, which the truths' categories lack "
                f"({listed(ids)}); spell them alike"
            )
        return found.with_columns(classes.replace_strict(ids, return_dtype=categories.schema["id"]))
    if not true.is_empty() and is_text(classes.dtype) != is_text(true.schema[_CLASS]):
        raise ValueError(
            f"of `{path}` and the truths, one names its classes and the other numbers them; pass `--names`, "
            "a file with a name on each line"
        )
    return found


def _require_same_ids(true: pl.DataFrame | None, found: pl.DataFrame | None, field: str, path: Path) -> None:
    """Raise if two COCO files give different ids to a category or an image with the same `field`."""
    if true is None or found is None or field not in true or field not in found:
        return
    true_rows, found_rows = (
        table.select(field, pl.col("id").cast(pl.String)).drop_nulls().rows() for table in (true, found)
    )
    ids = dict(true_rows)
    same = set(true_rows)
    for name, id_ in found_rows:
        if name in ids and (name, id_) not in same:
            raise ValueError(
                f"{name!r} has the id {ids[name]} in the truths and {id_} in the file `{path}`, but boxes "
                "are matched by id; give the detections the truths' ids"
            )
