from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Chunk(_message.Message):
    __slots__ = ("id", "data", "last")
    ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    id: int
    data: bytes
    last: bool
    def __init__(self, id: _Optional[int] = ..., data: _Optional[bytes] = ..., last: _Optional[bool] = ...) -> None: ...

class Submission(_message.Message):
    __slots__ = ("patient", "photograph", "findings", "redraw", "shrunk")
    class PatientEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    PHOTOGRAPH_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    REDRAW_FIELD_NUMBER: _ClassVar[int]
    SHRUNK_FIELD_NUMBER: _ClassVar[int]
    patient: _containers.ScalarMap[str, float]
    photograph: bytes
    findings: Findings
    redraw: bool
    shrunk: bool
    def __init__(self, patient: _Optional[_Mapping[str, float]] = ..., photograph: _Optional[bytes] = ..., findings: _Optional[_Union[Findings, _Mapping]] = ..., redraw: _Optional[bool] = ..., shrunk: _Optional[bool] = ...) -> None: ...

class Findings(_message.Message):
    __slots__ = ("graph", "picture", "biomarkers")
    class BiomarkersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    BIOMARKERS_FIELD_NUMBER: _ClassVar[int]
    graph: VesselGraph
    picture: bytes
    biomarkers: _containers.ScalarMap[str, float]
    def __init__(self, graph: _Optional[_Union[VesselGraph, _Mapping]] = ..., picture: _Optional[bytes] = ..., biomarkers: _Optional[_Mapping[str, float]] = ...) -> None: ...

class VesselGraph(_message.Message):
    __slots__ = ("ends", "path", "radius", "angle", "length", "tortuosity", "artery", "disc")
    ENDS_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    RADIUS_FIELD_NUMBER: _ClassVar[int]
    ANGLE_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    TORTUOSITY_FIELD_NUMBER: _ClassVar[int]
    ARTERY_FIELD_NUMBER: _ClassVar[int]
    DISC_FIELD_NUMBER: _ClassVar[int]
    ends: _containers.RepeatedScalarFieldContainer[int]
    path: _containers.RepeatedScalarFieldContainer[int]
    radius: _containers.RepeatedScalarFieldContainer[float]
    angle: _containers.RepeatedScalarFieldContainer[float]
    length: _containers.RepeatedScalarFieldContainer[float]
    tortuosity: _containers.RepeatedScalarFieldContainer[float]
    artery: _containers.RepeatedScalarFieldContainer[float]
    disc: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, ends: _Optional[_Iterable[int]] = ..., path: _Optional[_Iterable[int]] = ..., radius: _Optional[_Iterable[float]] = ..., angle: _Optional[_Iterable[float]] = ..., length: _Optional[_Iterable[float]] = ..., tortuosity: _Optional[_Iterable[float]] = ..., artery: _Optional[_Iterable[float]] = ..., disc: _Optional[_Iterable[float]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("id", "assessment", "rejected", "shed", "received_at", "started_at", "finished_at")
    ID_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENT_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    SHED_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_AT_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    id: int
    assessment: Assessment
    rejected: str
    shed: str
    received_at: float
    started_at: float
    finished_at: float
    def __init__(self, id: _Optional[int] = ..., assessment: _Optional[_Union[Assessment, _Mapping]] = ..., rejected: _Optional[str] = ..., shed: _Optional[str] = ..., received_at: _Optional[float] = ..., started_at: _Optional[float] = ..., finished_at: _Optional[float] = ...) -> None: ...

class Assessment(_message.Message):
    __slots__ = ("risk", "retina_risk", "scores", "graph", "biomarkers", "category", "framingham", "framingham_model", "retinal_age", "confidence", "counterfactuals", "redrawing")
    class BiomarkersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RISK_FIELD_NUMBER: _ClassVar[int]
    RETINA_RISK_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    BIOMARKERS_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    FRAMINGHAM_FIELD_NUMBER: _ClassVar[int]
    FRAMINGHAM_MODEL_FIELD_NUMBER: _ClassVar[int]
    RETINAL_AGE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    COUNTERFACTUALS_FIELD_NUMBER: _ClassVar[int]
    REDRAWING_FIELD_NUMBER: _ClassVar[int]
    risk: float
    retina_risk: float
    scores: _containers.RepeatedScalarFieldContainer[float]
    graph: VesselGraph
    biomarkers: _containers.ScalarMap[str, float]
    category: str
    framingham: float
    framingham_model: str
    retinal_age: float
    confidence: float
    counterfactuals: _containers.RepeatedCompositeFieldContainer[Counterfactual]
    redrawing: Redrawing
    def __init__(self, risk: _Optional[float] = ..., retina_risk: _Optional[float] = ..., scores: _Optional[_Iterable[float]] = ..., graph: _Optional[_Union[VesselGraph, _Mapping]] = ..., biomarkers: _Optional[_Mapping[str, float]] = ..., category: _Optional[str] = ..., framingham: _Optional[float] = ..., framingham_model: _Optional[str] = ..., retinal_age: _Optional[float] = ..., confidence: _Optional[float] = ..., counterfactuals: _Optional[_Iterable[_Union[Counterfactual, _Mapping]]] = ..., redrawing: _Optional[_Union[Redrawing, _Mapping]] = ...) -> None: ...

class Counterfactual(_message.Message):
    __slots__ = ("change", "retina_risk")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    RETINA_RISK_FIELD_NUMBER: _ClassVar[int]
    change: str
    retina_risk: float
    def __init__(self, change: _Optional[str] = ..., retina_risk: _Optional[float] = ...) -> None: ...

class Redrawing(_message.Message):
    __slots__ = ("picture", "retina_risk")
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    RETINA_RISK_FIELD_NUMBER: _ClassVar[int]
    picture: bytes
    retina_risk: float
    def __init__(self, picture: _Optional[bytes] = ..., retina_risk: _Optional[float] = ...) -> None: ...
