import polars as pl
import pytest
from tirai._base.errors import InvalidValue
from tirai._dp.person_key import is_person_key, person_keys, require_unit

KEYS = [
    "patient_id",
    "PatientID",
    "PATIENT",
    "patientId",
    "patient_nbr",
    "pat_id",
    "PTID",
    "subject_id",
    "USUBJID",
    "MRN",
    "patient_mrn",
    "medical_record_number",
    "nhs_number",
    "user_id",
    "userId",
    "userid",
    "users_id",
    "user_uuid",
    "user_pseudo_id",
    "uid",
    "hashed_user_id",
    "user_id_hash",
    "user_id_x",
    "patient_id_2",
    "fullVisitorId",
    "customer_id",
    "CustomerID",
    "CUST_NO",
    "customer_unique_id",
    "c_custkey",
    "customer_sk",
    "client_code",
    "member_id",
    "MBR_ID",
    "BENE_ID",
    "EmployeeNumber",
    "emp_no",
    "playerID",
    "players_id",
    "student_id",
    "person_id",
    "respondent_id",
    "id_cliente",
    "idpaciente",
    "id_del_paciente",
    "id_of_patient",
    "code_client",
    "Kundennummer",
    "Patientennummer",
    "klantnummer",
    "nomor_pasien",
    "doctor_id",
    "SEQN",
    "用户ID",
    "患者编号",
    "id_пациента",
]
OTHERS = [
    "id",
    "ID",
    "key",
    "uuid",
    "visit_id",
    "encounter_id",
    "order_id",
    "product_id",
    "store_id",
    "session_id",
    "household_id",
    "parent_id",
    "paid",
    "valid",
    "grid",
    "rapid",
    "fluid",
    "patient_age",
    "patient_zip_code",
    "patient_type",
    "patient_status_code",
    "patients",
    "user_agent",
    "user_agent_id",
    "user_count",
    "users",
    "num_patients",
    "number_of_patients",
    "no_of_children",
    "customer_segment",
    "customer_type_id",
    "customer_phone_number",
    "contact_number",
    "contact_no",
    "employee_count",
    "class_of_worker_code",
    "is_member",
    "member",
    "student",
    "subject",
    "per_num",
    "new_customer",
    "old_user",
    "education-num",
]


@pytest.mark.parametrize("name", [*KEYS, "Patient ID", "Customer No.", "Member ID (hashed)"])
def test_a_persons_key_is_known_however_it_is_spelled(name):
    assert is_person_key(name)


@pytest.mark.parametrize("name", [*OTHERS, "", "_", "7", "x"])
def test_other_keys_counts_and_traits_of_people_are_no_persons_key(name):
    assert not is_person_key(name)


def test_a_flag_a_date_or_a_list_is_no_key_whatever_its_name():
    others = {"customer": pl.Boolean, "user": pl.Date, "member_id": pl.List(pl.Int64)}
    schema = pl.Schema({**others, "patient_id": pl.Float64, "user_id": pl.String})
    assert person_keys(schema) == ["patient_id", "user_id"]


def test_a_persons_key_stops_a_job_until_the_unit_is_given_or_unless_it_never_repeats():
    schema = pl.Schema({"user_id": pl.Int64, "age": pl.Int64})
    with pytest.raises(InvalidValue, match=r"person='user_id'.*unit=\"row\""):
        require_unit(schema, None, None)
    require_unit(schema, "user_id", None)
    require_unit(schema, None, "row")
    require_unit(schema, None, None, repeats=lambda _: False)


@pytest.mark.parametrize(("person", "unit"), [("user_id", "row"), (None, "person")])
def test_a_unit_is_only_row_and_never_beside_a_person(person, unit):
    with pytest.raises(InvalidValue, match="unit"):
        require_unit(pl.Schema({"user_id": pl.Int64}), person, unit)


def test_the_stop_suggests_the_patient_though_it_is_the_doctor_who_repeats():
    schema = pl.Schema({"doctor_id": pl.Int64, "patient_id": pl.Int64})
    with pytest.raises(InvalidValue, match=r"\('doctor_id'\).*person='patient_id'"):
        require_unit(schema, None, None, repeats=lambda name: name == "doctor_id")
