from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Chunk(_message.Message):
    __slots__ = ("id", "data", "last", "withdraw")
    ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    WITHDRAW_FIELD_NUMBER: _ClassVar[int]
    id: int
    data: bytes
    last: bool
    withdraw: bool
    def __init__(self, id: _Optional[int] = ..., data: _Optional[bytes] = ..., last: _Optional[bool] = ..., withdraw: _Optional[bool] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("id", "submission")
    ID_FIELD_NUMBER: _ClassVar[int]
    SUBMISSION_FIELD_NUMBER: _ClassVar[int]
    id: int
    submission: Submission
    def __init__(self, id: _Optional[int] = ..., submission: _Optional[_Union[Submission, _Mapping]] = ...) -> None: ...

class Submission(_message.Message):
    __slots__ = ("patient", "photograph", "findings", "explain", "shrunk", "model", "pseudonym", "octa", "octa_shape", "interventions", "corrects")
    class PatientEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class InterventionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    PHOTOGRAPH_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    SHRUNK_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PSEUDONYM_FIELD_NUMBER: _ClassVar[int]
    OCTA_FIELD_NUMBER: _ClassVar[int]
    OCTA_SHAPE_FIELD_NUMBER: _ClassVar[int]
    INTERVENTIONS_FIELD_NUMBER: _ClassVar[int]
    CORRECTS_FIELD_NUMBER: _ClassVar[int]
    patient: _containers.ScalarMap[str, float]
    photograph: bytes
    findings: Findings
    explain: bool
    shrunk: bool
    model: str
    pseudonym: bytes
    octa: bytes
    octa_shape: _containers.RepeatedScalarFieldContainer[int]
    interventions: _containers.ScalarMap[str, float]
    corrects: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, patient: _Optional[_Mapping[str, float]] = ..., photograph: _Optional[bytes] = ..., findings: _Optional[_Union[Findings, _Mapping]] = ..., explain: _Optional[bool] = ..., shrunk: _Optional[bool] = ..., model: _Optional[str] = ..., pseudonym: _Optional[bytes] = ..., octa: _Optional[bytes] = ..., octa_shape: _Optional[_Iterable[int]] = ..., interventions: _Optional[_Mapping[str, float]] = ..., corrects: _Optional[_Iterable[int]] = ...) -> None: ...

class Findings(_message.Message):
    __slots__ = ("graph", "picture", "biomarkers", "connectivity")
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
    CONNECTIVITY_FIELD_NUMBER: _ClassVar[int]
    graph: VesselGraph
    picture: bytes
    biomarkers: _containers.ScalarMap[str, float]
    connectivity: float
    def __init__(self, graph: _Optional[_Union[VesselGraph, _Mapping]] = ..., picture: _Optional[bytes] = ..., biomarkers: _Optional[_Mapping[str, float]] = ..., connectivity: _Optional[float] = ...) -> None: ...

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
    __slots__ = ("id", "assessment", "rejected", "shed", "withdrawn", "model", "received_at", "started_at", "finished_at")
    ID_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENT_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    SHED_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_AT_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    id: int
    assessment: Assessment
    rejected: str
    shed: str
    withdrawn: bool
    model: str
    received_at: float
    started_at: float
    finished_at: float
    def __init__(self, id: _Optional[int] = ..., assessment: _Optional[_Union[Assessment, _Mapping]] = ..., rejected: _Optional[str] = ..., shed: _Optional[str] = ..., withdrawn: _Optional[bool] = ..., model: _Optional[str] = ..., received_at: _Optional[float] = ..., started_at: _Optional[float] = ..., finished_at: _Optional[float] = ...) -> None: ...

class Assessment(_message.Message):
    __slots__ = ("risk", "retina_risk", "scores", "graph", "biomarkers", "category", "framingham", "framingham_model", "retinal_age", "confidence", "counterfactuals", "redrawing", "grading", "risk_low", "risk_high", "baseline_risk", "contributions")
    class BiomarkersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ContributionsEntry(_message.Message):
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
    GRADING_FIELD_NUMBER: _ClassVar[int]
    RISK_LOW_FIELD_NUMBER: _ClassVar[int]
    RISK_HIGH_FIELD_NUMBER: _ClassVar[int]
    BASELINE_RISK_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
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
    grading: Grading
    risk_low: float
    risk_high: float
    baseline_risk: float
    contributions: _containers.ScalarMap[str, float]
    def __init__(self, risk: _Optional[float] = ..., retina_risk: _Optional[float] = ..., scores: _Optional[_Iterable[float]] = ..., graph: _Optional[_Union[VesselGraph, _Mapping]] = ..., biomarkers: _Optional[_Mapping[str, float]] = ..., category: _Optional[str] = ..., framingham: _Optional[float] = ..., framingham_model: _Optional[str] = ..., retinal_age: _Optional[float] = ..., confidence: _Optional[float] = ..., counterfactuals: _Optional[_Iterable[_Union[Counterfactual, _Mapping]]] = ..., redrawing: _Optional[_Union[Redrawing, _Mapping]] = ..., grading: _Optional[_Union[Grading, _Mapping]] = ..., risk_low: _Optional[float] = ..., risk_high: _Optional[float] = ..., baseline_risk: _Optional[float] = ..., contributions: _Optional[_Mapping[str, float]] = ...) -> None: ...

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

class Grading(_message.Message):
    __slots__ = ("grade", "probabilities", "referable", "lime", "attention", "instability", "instability_band", "retinopathy", "effects", "feasible", "requested")
    GRADE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    REFERABLE_FIELD_NUMBER: _ClassVar[int]
    LIME_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_FIELD_NUMBER: _ClassVar[int]
    INSTABILITY_FIELD_NUMBER: _ClassVar[int]
    INSTABILITY_BAND_FIELD_NUMBER: _ClassVar[int]
    RETINOPATHY_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    FEASIBLE_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    grade: int
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    referable: float
    lime: Lime
    attention: _containers.RepeatedScalarFieldContainer[float]
    instability: float
    instability_band: str
    retinopathy: float
    effects: _containers.RepeatedCompositeFieldContainer[Effect]
    feasible: _containers.RepeatedCompositeFieldContainer[Intervention]
    requested: Intervention
    def __init__(self, grade: _Optional[int] = ..., probabilities: _Optional[_Iterable[float]] = ..., referable: _Optional[float] = ..., lime: _Optional[_Union[Lime, _Mapping]] = ..., attention: _Optional[_Iterable[float]] = ..., instability: _Optional[float] = ..., instability_band: _Optional[str] = ..., retinopathy: _Optional[float] = ..., effects: _Optional[_Iterable[_Union[Effect, _Mapping]]] = ..., feasible: _Optional[_Iterable[_Union[Intervention, _Mapping]]] = ..., requested: _Optional[_Union[Intervention, _Mapping]] = ...) -> None: ...

class Lime(_message.Message):
    __slots__ = ("regions", "weights")
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    regions: bytes
    weights: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, regions: _Optional[bytes] = ..., weights: _Optional[_Iterable[float]] = ...) -> None: ...

class Effect(_message.Message):
    __slots__ = ("cause", "usual", "direct", "indirect", "total")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    USUAL_FIELD_NUMBER: _ClassVar[int]
    DIRECT_FIELD_NUMBER: _ClassVar[int]
    INDIRECT_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    cause: str
    usual: float
    direct: float
    indirect: float
    total: float
    def __init__(self, cause: _Optional[str] = ..., usual: _Optional[float] = ..., direct: _Optional[float] = ..., indirect: _Optional[float] = ..., total: _Optional[float] = ...) -> None: ...

class Intervention(_message.Message):
    __slots__ = ("values", "risk", "change")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, float]
    risk: float
    change: float
    def __init__(self, values: _Optional[_Mapping[str, float]] = ..., risk: _Optional[float] = ..., change: _Optional[float] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("pseudonym", "older_than", "camera", "id")
    PSEUDONYM_FIELD_NUMBER: _ClassVar[int]
    OLDER_THAN_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    pseudonym: bytes
    older_than: float
    camera: str
    id: int
    def __init__(self, pseudonym: _Optional[bytes] = ..., older_than: _Optional[float] = ..., camera: _Optional[str] = ..., id: _Optional[int] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("camera", "pseudonym", "stored_at", "answer", "synthetic")
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    PSEUDONYM_FIELD_NUMBER: _ClassVar[int]
    STORED_AT_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    SYNTHETIC_FIELD_NUMBER: _ClassVar[int]
    camera: str
    pseudonym: bytes
    stored_at: float
    answer: Answer
    synthetic: bool
    def __init__(self, camera: _Optional[str] = ..., pseudonym: _Optional[bytes] = ..., stored_at: _Optional[float] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., synthetic: _Optional[bool] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ("by_camera",)
    class ByCameraEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    BY_CAMERA_FIELD_NUMBER: _ClassVar[int]
    by_camera: _containers.ScalarMap[str, int]
    def __init__(self, by_camera: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Erased(_message.Message):
    __slots__ = ("records",)
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    records: int
    def __init__(self, records: _Optional[int] = ...) -> None: ...

class SignedModel(_message.Message):
    __slots__ = ("format", "name", "version", "onnx", "certificate", "signature")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ONNX_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    format: int
    name: str
    version: str
    onnx: bytes
    certificate: bytes
    signature: bytes
    def __init__(self, format: _Optional[int] = ..., name: _Optional[str] = ..., version: _Optional[str] = ..., onnx: _Optional[bytes] = ..., certificate: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class ModelName(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Served(_message.Message):
    __slots__ = ("models",)
    class Model(_message.Message):
        __slots__ = ("name", "version", "earlier")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VERSION_FIELD_NUMBER: _ClassVar[int]
        EARLIER_FIELD_NUMBER: _ClassVar[int]
        name: str
        version: str
        earlier: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., earlier: _Optional[_Iterable[str]] = ...) -> None: ...
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Served.Model]
    def __init__(self, models: _Optional[_Iterable[_Union[Served.Model, _Mapping]]] = ...) -> None: ...
