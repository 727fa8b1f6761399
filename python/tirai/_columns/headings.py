"""What a column's name says, however it is spelt: `BirthDate`, `birth_date`, `BIRTHDATE`.

The words are English, then Spanish, Portuguese, French, German, Dutch, Italian and Indonesian.
"""

import re
import unicodedata
from typing import NamedTuple


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Keywords(NamedTuple):
    sure: frozenset[str]
    """Enough on their own."""
    likely: frozenset[str]
    """Count only if the values fit."""


def _terms(sure: str, likely: str = "") -> Keywords:
    return Keywords(words(sure), words(likely))


# A term is one word of a name, or several in a row, joined. The first kind that fits wins.
TERMS = {
    "secret": _terms(
        "password passwd pwd apikey secret securityanswer cvv cvc senha passwort", "pin token"
    ),
    "email": _terms("email emailaddress correo courriel surel 邮箱", "mail"),
    "ip": _terms("ipaddress ipaddr ipv4 ipv6 remoteaddr", "ip"),
    "device": _terms(
        "imei imsi iccid macaddress deviceid udid idfa gaid advertisingid cookieid useragent "
        "serialnumber serialno udi",
        "mac serial device cookie",
    ),
    "phone": _terms(
        "phone phonenumber phoneno telephone msisdn fax cellphone mobilephone telefono telefone "
        "telefon telefonnummer telefoon telepon nohp 电话 手机 手机号",
        "tel telp mobile mob cell contact whatsapp celular movil portable handy hp ph",
    ),
    "national_id": _terms(
        "ssn socialsecurity nationalid nationalinsurance nino passport taxid taxpayerid nhsnumber "
        "nhsno idcard idnumber driverslicense driverlicense driverslicence drivinglicence "
        "drivinglicense aadhaar aadhar dni cpf curp pasaporte passaporte passeport reisepass bsn "
        "codicefiscale steuerid pesel personnummer nik ktp npwp paspor 身份证 身份证号",
        "drivers license licence dl sin tin itin nhs ni nif nie rg rut cedula nir npi",
    ),
    "card": _terms(
        "cardnumber cardno cardnum creditcardnumber ccnum ccnumber kreditkarte",
        "card creditcard cc pan tarjeta cartao carte kartu",
    ),
    "account": _terms(
        "iban accountnumber accountno acctno acctnum bankaccount policynumber policyno "
        "kontonummer rekening",
        "account acct policy insurance medicare medicaid routing sortcode cuenta conta compte",
    ),
    "vehicle": _terms("vin licenseplate licenceplate numberplate kennzeichen", "plate placa"),
    "biometric": _terms("fingerprint biometric voiceprint selfie", "photo picture avatar face"),
    "url": _terms("", "url website homepage linkedin facebook twitter instagram"),
    "coordinate": _terms(
        "latitude longitude latlon latlng latlong coordinates geohash latitud longitud lintang "
        "bujur breitengrad laengengrad",
        "lat lon lng long gps coord coords geo easting northing",
    ),
    "postcode": _terms(
        "zip zipcode postcode postalcode postal pincode zcta plz postleitzahl cep codigopostal "
        "codepostal kodepos 邮编",
        "cp cap",
    ),
    "region": _terms(
        "country countrycode province pais pays bundesland provincia provinsi negara",
        "state region estado land uf",
    ),
    "place": _terms(
        "city town county village suburb district borough municipality neighborhood neighbourhood "
        "birthplace placeofbirth hometown fips tract censusblock precinct ciudad municipio cidade "
        "bairro ville commune stadt wohnort geburtsort woonplaats citta kota kabupaten kecamatan "
        "kelurahan desa tempatlahir lugardenacimiento lieudenaissance 城市 "
        "parish township blockgroup geoid geocode puma cbsa lsoa msoa catchment metroarea",
        "location place locality residence ort",
    ),
    "address": _terms(
        "address addr street housenumber direccion domicilio calle endereco logradouro adresse "
        "anschrift strasse adres straat indirizzo alamat 地址",
        "apartment apt rue",
    ),
    "birth_year": _terms("birthyear yearofbirth yob yearborn geburtsjahr tahunlahir"),
    "birth_date": _terms(
        "dob birthdate dateofbirth birthday bday birthdt nacimiento nascimento naissance "
        "geburtsdatum geburtstag geboortedatum nascita tanggallahir tgllahir 出生日期 生日",
        "birth born lahir",
    ),
    "age": _terms("age agegroup howold edad idade leeftijd umur usia 年龄", "alter"),
    "belief": _terms(
        "religion religious faith sexualorientation sexuality political politics unionmember "
        "tradeunion caste religiao konfession agama",
        "party vote orientation union",
    ),
    "sex": _terms(
        "sex gender male female sexo genero sexe geschlecht geslacht sesso kelamin 性别", "jk"
    ),
    "title": _terms("salutation honorific anrede civilite", "prefix suffix title"),
    "demographic": _terms(
        "race ethnicity ethnic hispanic marital maritalstatus married civilstatus nationality "
        "citizenship citizen education educ occupation profession job jobtitle workclass employer "
        "employment relationship language veteran householdsize familysize children dependents "
        "estadocivil nacionalidad ocupacion profesion raca profissao escolaridade nationalite "
        "familienstand beruf pekerjaan pendidikan suku perkawinan",
        "degree school department position",
    ),
    "health": _terms(
        "diagnosis diagnoses diag dx icd snomed disease illness disorder symptom medication drug "
        "prescription rx treatment procedure allergy hiv cancer diabetes pregnant pregnancy "
        "disability disabled smoke smoker smoking alcohol bmi blood cholesterol glucose hba1c "
        "health healthcare medical mental genetic vaccine labresult testresult causeofdeath "
        "diagnostico enfermedad doenca maladie diagnose krankheit diagnosa penyakit 诊断",
        "condition",
    ),
    "finance": _terms(
        "income salary wage earnings compensation bonus networth wealth debt loan mortgage balance "
        "creditscore creditlimit fico capitalgain capitalloss bankruptcy salario sueldo ingresos "
        "renda salaire revenu gehalt einkommen salaris inkomen reddito gaji pendapatan penghasilan "
        "收入",
        "pay",
    ),
    "crime": _terms("criminal conviction arrest offence offense felony recidivism parole"),
    "name": _terms(
        "firstname lastname fullname givenname familyname middlename maidenname surname forename "
        "nickname fname lname mname firstnm lastnm username screenname displayname apellido "
        "sobrenome prenom vorname nachname voornaam achternaam cognome namalengkap 姓名",
        "first last middle maiden given initials login handle alias",
    ),
    "free_text": _terms(
        "freetext",
        "note comment remark feedback message narrative description text body bio review summary "
        "complaint transcript memo observaciones comentario observacao commentaire bemerkung "
        "kommentar catatan keterangan 备注",
    ),
    "date": _terms(
        "date datetime timestamp deathdate dod fecha datum tanggal tgl", "dt ts time at data"
    ),
}

NAME = words("name nm nombre nome nom naam nama")
# These say which of a person's names is meant.
WHICH_NAME = words("legal preferred real billing shipping bill ship to")
KEY = words("id key uuid guid identifier no nr num number ref pk nummer numero nomor")
PERSON = words(
    "person customer cust client patient pat pt member user employee emp staff student subject "
    "participant respondent subscriber contact owner holder cardholder applicant buyer guest "
    "passenger driver author sender recipient beneficiary spouse mother father parent guardian "
    "child kin doctor physician nurse manager agent teacher donor voter tenant visitor household "
    "mrn uid ssid cliente paciente usuario kunde kunden mitarbeiter pasien pelanggan karyawan"
)
# People who appear in the records of others: a table with their key is seldom about them.
STAFF = words(
    "employee emp staff worker doctor physician nurse clinician practitioner therapist dentist "
    "surgeon manager teacher instructor driver courier cashier clerk salesperson seller author "
    "empleado mitarbeiter karyawan pegawai"
)
# A household is no person, a parent is as often a row's, and the rest name roles of things too.
PEOPLE = (PERSON - words("household parent child subject agent ssid")).union(
    STAFF,
    words(
        "people individual indiv indv player athlete pupil learner resident citizen inmate "
        "borrower claimant policyholder insured enrollee shopper rider viewer volunteer candidate "
        "patron consumer purchaser traveler traveller attendee listener panelist taxpayer offender "
        "reviewer follower "
        "defendant victim interviewee mbr memb bene subj usr pers resp persona personne personen "
        "pessoa utilisateur benutzer nutzer patienten klant gebruiker utente paziente aluno alumno "
        "estudiante siswa mahasiswa nasabah pengguna anggota"
    ),
)
# One person of a table can stand in these relations to another of the same.
RELATIONS = words(
    "invited inviter referred referrer referral recruited sponsor sponsored mentor manager managed "
    "supervisor supervised boss lead leader head report parent mother father spouse partner "
    "guardian kin friend buddy"
)
# With a word of `KEY`, these name the number of something that is about one person.
RECORD = words(
    "record rec chart case account acct certificate cert license licence permit prescription rx "
    "script claim accession encounter enc visit admission adm stay episode referral authorization "
    "auth specimen sample biopsy requisition policy insurance subscription enrollment enrolment "
    "membership badge implant serial ticket booking reservation loan contract application "
    "medicare medicaid"
)
# The usual short names of such numbers in hospitals and insurers.
RECORD_NUMBERS = words(
    "mrn hicn mbi empi mpi csn hadm medrec medicalrecordnumber healthplanid healthplannumber"
)
# A column named so holds codes that many people share.
VOCABULARY = words(
    "icd snomed loinc cpt hcpcs ndc rxnorm rxcui atc drg diagnosis diag dx procedure proc drug "
    "medication concept"
)
THING = words(
    "product item sku category brand company business organization organisation org store shop "
    "branch file plan model campaign course project team event table column field service "
    "status type class group hospital clinic facility merchant vendor supplier warehouse app "
    "bank test page color colour currency channel game movie song book produto producto produk"
)
# With one of these, a name tells something about an identifier without being one: `email_domain`.
ABOUT = words(
    "has is type kind count cnt flag opt optin consent verified valid domain provider carrier "
    "brand network model length status preference source sent opens clicks calls minutes usage "
    "service rate score"
)
MEASURE = words(
    "amount amt total sum price cost value revenue sales weight wgt count size bytes duration "
    "distance population volume quantity qty cents score views"
)
MONEY = TERMS["finance"].sure | TERMS["finance"].likely | words("expenses coverage charges fee")
# A name that ends with one of these is that of a quantity, though a `payment_id` is none.
AMOUNT = words(
    "paid allowed billed charge charges totchg costs payment payments reimbursement copay "
    "deductible premium spend spending platelets plt load copies"
)
# With one of these, a location or an area is on no map.
BODY = words("body pain wound lesion brain anatomic anatomical tumor tumour heart nerve bundle")
POSTCODE = re.compile(
    r"(?i)(^|[^a-z])(zip|zcta|plz|cep|fips)(code|[^a-z]|$)|post(al)?.?code|kode.?pos"
)
_CODES = words("code codes cd id ref icd dx diag diagnosis")

# Extracts of hospitals glue these together, as in DXAGE, HOSPZIP and BIRTHMO.
_GLUED = re.compile(
    "(adm|admit|birth|county|dad|death|diag|disch|dx|hosp|mom|res)(age|zip|fips|yr|mon?|mth|dy)"
)
_PREFIXES = PERSON | words("home work billing shipping mailing primary current annual monthly")
_SUFFIXES = KEY | NAME | words("code cd address addr line date s es")
KNOWN = NAME.union(KEY, PERSON, RECORD, *(terms.sure | terms.likely for terms in TERMS.values()))
_LONGEST_TERM = 4

# Databases drop vowels, as in BRTH_DT. With under four letters left, that could be any word.
_ABBREVIATED = {
    short: word
    for word in sorted(KNOWN)
    if len(short := re.sub(r"\B[aeiou]", "", word)) >= 4 and short not in KNOWN
} | {
    "lst": "last",
    "mbr": "member",
    "natl": "national",
    "nbr": "number",
    "phn": "phone",
    "sec": "security",
    "soc": "social",
    "strt": "start",
}
_QUESTION = r"^q\d+\b|\bwhat\W+(?:is|was|are|s)\b|\b(?:your|the|please|enter)\b"


class Heading(NamedTuple):
    words: list[str]
    """Without a remark in brackets."""
    terms: frozenset[str]
    heads: frozenset[str]
    """The terms that `words` end with: a `service_address` is an address."""


def read_heading(name: str) -> Heading:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_", " ", plain).casefold()
    asked = re.sub(_QUESTION, " ", re.sub(r"(?<=\w) ?#$", " no", spaced))
    found = _split(asked)
    runs = (
        "".join(found[start : start + length])
        for start in range(len(found))
        for length in range(1, _LONGEST_TERM + 1)
    )
    unremarked = _split(re.sub(r"\([^()]*\)", " ", asked)) or found
    main = [word for word in unremarked if word.isalpha() and word != "s"]
    heads = ("".join(main[-length:]) for length in range(1, _LONGEST_TERM + 1))
    return Heading(main, frozenset(runs), frozenset(heads))


def is_code(name: str) -> bool:
    """Whether a column's name says that its numbers are labels, even with a point, as ICD-9's."""
    found = read_heading(name).words
    # An `age_at_diagnosis` is none.
    return bool(POSTCODE.search(name) or (_CODES & {*found[-1:]} and not {"at", "of"} & {*found}))


def _split(text: str) -> list[str]:
    written = re.findall(r"[^\W\d]+|\d+", text)
    return [part for word in written for part in _unglued(_ABBREVIATED.get(word, word))]


def _unglued(word: str) -> list[str]:
    """`customeremail` as `customer` and `email`. Only known words are cut off, so not `paid`."""
    if glued := _GLUED.fullmatch(word):
        return list(glued.groups())
    if word not in KNOWN:
        for cut in range(2, min(len(word), 24)):
            head, tail = word[:cut], word[cut:]
            if head in _PREFIXES and tail in KNOWN and len(word) > 4:
                return [head, tail]
            if (head in KNOWN or head in THING) and tail in _SUFFIXES and len(head) > 2:
                return [head, tail]
    return [word]
