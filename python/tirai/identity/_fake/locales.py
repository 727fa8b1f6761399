"""The forms of each locale, in the notation of `forms.py`."""

from typing import NamedTuple


class Number(NamedTuple):
    """A number of fixed length, which is made without punctuation and then written."""

    form: str
    mask: str
    """The usual way to write it, with a `#` for each symbol."""
    country: str = ""
    trunk: str = ""
    """A phone number's country code, and what is dialled first within the country."""


class Locale(NamedTuple):
    phone: Number
    national_id: Number
    street: str
    postcode: Number | str
    company: str
    reserved_phone: Number | None = None
    """Numbers that are set aside for fiction, if there are at least 10,000."""
    iban: Number = Number("????##############!iban_GB!", "#" * 22)
    city: str = "{address.cities}"
    address: str = "$street, $postcode $city"
    name: str = "$first_name $last_name"
    last_name: str = "{person.last_names}"
    mailbox: str = "{person.first_names.ascii}.{person.last_names.ascii}"


def _digits(form: str, count: int) -> Number:
    return Number(form, "#" * count)


_US_AREAS = (
    "<20[1-35-9]|21[02-9]|22[03-57-9]|23[1459]|24[08]|25[1-46]|26[0279]|27[02469]|28[13]|"
    "30[1-57-9]|31[02-9]|32[013-79]|33[0-24679]|34[167]|35[0-3]|36[01349]|38[056]|40[124-9]|"
    "41[02-579]|42[3-5]|43[0245]|44[023578]|458|46[349]|47[02589]|48[04]|50[1-57-9]|51[0235-8]|"
    "520|53[0149]|54[01]|55[179]|56[1-47]|57[0-5]|58[0256]|60[1-35-9]|61[024-9]|62[03689]|63[016]|"
    "64[0156]|65[01679]|66[0-279]|678|68[0-269]|70[1-46-8]|71[2-9]|72[04-8]|73[0-2478]|74[0378]|"
    "75[47]|76[02359]|77[0-59]|78[156]|80[1-68]|81[02-8]|82[0168]|83[0-2589]|84[03578]|85[046-9]|"
    "86[02-5]|87[028]|90[1346-9]|91[02-9]|92[0589]|93[0146-8]|94[01357-9]|95[12469]|97[0-3589]|"
    "98[04-69]>"
)
# Prefectures whose counties 21 to 24 had those codes in each year of birth that is used.
_CN_PREFECTURES = (
    "<1303|1504|1522|320[39]|3501|3601|4102|4304|513[23]|5326|5401|542[12456]|6229|6230|"
    "632[2567]|653[12]>"
)
_HOUSE = "<%|%#>"
_MONTH, _DAY = "<0%|1[0-2]>", "<0%|1#|2[0-8]>"
# In Italy and Indonesia, 40 is added to a woman's day of birth.
_DAY_OF_EITHER_SEX = "<[04]%|[15]#|[26][0-8]>"
_ENGLISH_TOWN = "<|North |East |South |West |New |Port >{person.last_names}{address.city_suffixes}"
_ROMANIZED = "{person.first_romanized_names.ascii}.{person.last_romanized_names.ascii}"

LOCALES = {
    "en_US": Locale(
        phone=Number(_US_AREAS + "[2-9]######", "###-###-####", "1", "1"),
        reserved_phone=Number(_US_AREAS + "55501##", "###-###-####", "1", "1"),
        national_id=Number(
            "<00%|0%#|[1-578]##|6[0-57-9]#|66[0-57-9]><0%|%#><000%|00%#|0%##|%###>!ssn!",
            "###-##-####",
        ),
        street="<%#|%##|%###> {person.last_names} {address.street_suffixes}",
        city=_ENGLISH_TOWN,
        postcode=_digits("<0%|%#>###", 5),
        address="$street, $city, {address.states_abbr} $postcode",
        company="{person.last_names}<, |-| and >{person.last_names} <Inc|LLC|Group|Corp>",
    ),
    "en_GB": Locale(
        phone=Number(
            "7<[1-3]#|4[0-46-9]|5[13-9]|7[2-7]|8[014-9]|9[024-9]>#######", "0#### ######", "44", "0"
        ),
        reserved_phone=Number("<11[346-8]496|1[2-6]1496|191498>0###", "0### ### ####", "44", "0"),
        national_id=Number(
            "<[ACEHJLMPRSWXY][ABCEGHJ-NPRSTW-Z]|B[ABCEHJ-NPRSTW-Z]|N[ABEHLMPRSW-Z]>######[A-D]",
            "## ## ## ## #",
        ),
        street="<%|%#|1##> {person.last_names} <Street|Road|Lane|Avenue|Close|Drive|Way|Gardens>",
        city=_ENGLISH_TOWN,
        postcode="{address.POSTAL_ZONES}<%|1#> #[ABD-HJLNP-UW-Z][ABD-HJLNP-UW-Z]",
        address="$street, $city $postcode",
        company="{person.last_names}<-| and >{person.last_names} <Ltd|PLC|LLP|Group>",
    ),
    "en_IN": Locale(
        phone=Number("<9#|7[024]|8[45]>########", "##### #####", "91", "0"),
        national_id=Number("[2-9]##########!no_mirror!!verhoeff!", "#### #### ####"),
        street="<%|%#|%##>, {person.last_names} <Nagar|Street|Marg|Road|Path|Chowk>",
        postcode=_digits("[1-8]%####", 6),
        address="$street, $city $postcode",
        company="{person.last_names} <Industries|Traders|Textiles|Exports> <Pvt. Ltd.|Ltd.|LLP>",
    ),
    "de_DE": Locale(
        phone=Number("<1[67][023]|17[14-9]>########", "0### ########", "49", "0"),
        national_id=_digits("%#########!one_twice!!mod_11_10!", 11),
        iban=_digits("[1-8]#################!iban_DE!", 22),
        street="{person.last_names}<straße|weg|platz|gasse|allee|ring> " + _HOUSE,
        postcode=_digits("<0%|%#>###", 5),
        company="{person.last_names} & {person.last_names} <GmbH|AG|KG|OHG|GmbH & Co. KG>",
    ),
    "es_ES": Locale(
        phone=Number("<6#|7[1-4]>#######", "### ### ###", "34"),
        national_id=_digits("########!dni!", 9),
        iban=_digits("########!ccc_branch!##########!ccc_account!!iban_ES!", 24),
        name="$first_name $last_name $last_name",
        street="{address.street_prefixes} {person.first_names} {person.last_names}, " + _HOUSE,
        city="{address.states}",
        postcode=_digits("<0%|[1-4]#|5[0-2]>###", 5),
        company="{company.company_types} {person.last_names} <S.A.|S.L.|S.Coop.>",
    ),
    "fr_FR": Locale(
        phone=Number("<6[0-24-8]|7[3-9]>#######", "0# ## ## ## ##", "33", "0"),
        reserved_phone=Number("<19900|26191|35301|46571|53649>####", "0# ## ## ## ##", "33", "0"),
        national_id=Number(
            f"[12]##{_MONTH}<0%|1#|2%|[3-8]#|9[0-5]><00%|0%#|[1-8]##><00%|0%#|%##>!nir!",
            "# ## ## ## ### ### ##",
        ),
        iban=_digits("[1-3]####################!rib!!iban_FR!", 27),
        street=_HOUSE + " <rue|avenue|boulevard|chemin> {person.first_names} {person.last_names}",
        city="{person.last_names}<|ville|bourg|-les-Bains|-sur-Mer|-la-Forêt>",
        postcode=_digits("<0%|[1-8]#|9[0-5]>##0", 5),
        company="{person.last_names} et {person.last_names} <SA|SARL|SAS>",
    ),
    "it_IT": Locale(
        phone=Number("3[2-9]########", "### ### ####", "39"),
        national_id=_digits(
            f"??????##[ABCDEHLMPRST]{_DAY_OF_EITHER_SEX}[A-IL]<00%|0%#|%##>!codice_fiscale!", 16
        ),
        iban=_digits("0#####################!cin!!iban_IT!", 27),
        street="<Via|Viale|Piazza|Corso|Vicolo> {person.last_names}, " + _HOUSE,
        city="{address.states}",
        postcode=_digits("<0%|[1-8]#|9[0-8]>[01]##", 5),
        company="{person.last_names} e {person.last_names} <S.p.A.|S.r.l.|S.n.c.>",
    ),
    "nl_NL": Locale(
        phone=Number("6[1-58]#######", "0# ########", "31", "0"),
        national_id=_digits("<0%|%#>######!bsn!", 9),
        iban=_digits("????##########!iban_NL!", 18),
        street="{person.first_names}{address.street_suffixes} " + _HOUSE,
        postcode=Number("%###[A-EGHJ-NPRTV-Z][A-EGHJ-NPR-TV-Z]", "#### ##"),
        address="$street, %### [A-EGHJ-NPRTV-Z][A-EGHJ-NPR-TV-Z] $city",
        company="{person.last_names} & {person.last_names} <BV|NV|Groep>",
    ),
    "pl_PL": Locale(
        phone=Number("<45|5[0137]|6[069]|7[2389]|88>#######", "### ### ###", "48"),
        national_id=_digits("##{month_day}####!pesel!", 11),
        iban=_digits("[12]######!sort_code!################!iban_PL!", 28),
        last_name="{person.unisex_last_names}",
        mailbox="{person.first_names.ascii}.{person.unisex_last_names.ascii}",
        street="ul. {address.streets} " + _HOUSE,
        postcode=Number("#####", "##-###"),
        address="$street, ##-### $city",
        company="{person.unisex_last_names} <Sp. z o.o.|S.A.|Sp.j.|i syn s.c.>",
    ),
    "pt_BR": Locale(
        phone=Number(
            "<[14689]%|2[12478]|3[1-578]|5[13-5]|7[13-579]>9[6-9]#######",
            "(##) #####-####",
            "55",
            "0",
        ),
        national_id=Number("<00%|0%#|%##>######!cpf_first!!cpf_second!", "###.###.###-##"),
        iban=_digits("#######################C1!iban_BR!", 29),
        name="$first_name $last_name $last_name",
        street="<Rua|Avenida|Travessa|Alameda> {person.first_names} {person.last_names}, <%#|%##>",
        city="{person.last_names} {address.city_suffixes}",
        postcode=Number("<0%|%#>######", "#####-###"),
        address="$street, <0%|%#>###-### $city",
        company="{person.last_names} e {person.last_names} <S.A.|Ltda.|ME>",
    ),
    "id_ID": Locale(
        phone=Number("8[1-35-9]#########", "0###-####-####", "62", "0"),
        national_id=_digits(
            "<1%|21|3[2-6]|5[1-3]|6[1-4]|7[1-6]|8[12]|9[14]>0[1-4]<0%|1#>"
            f"{_DAY_OF_EITHER_SEX}{_MONTH}##<00%|0%#|%##>#",
            16,
        ),
        street="Jl. {address.streets} No. " + _HOUSE,
        postcode=_digits("%####", 5),
        address="$street, $city $postcode",
        company="<PT|CV|UD> {person.last_names} <Jaya|Abadi|Makmur|Sejahtera|Mandiri|Utama>",
    ),
    "zh_CN": Locale(
        phone=Number("1<[38]#|[59][0-35-9]|7[0-35-8]>########", "### #### ####", "86", "0"),
        national_id=_digits(
            _CN_PREFECTURES + "2[1-4]<198[3-9]|199#|200[0-7]>{month_day}###!ric!", 18
        ),
        name="$last_name$first_name",
        mailbox=_ROMANIZED,
        street="{address.cities}<路|街|大道><%|%#|%##>号",
        city="{address.cities}市",
        postcode=_digits("[1-8]###00", 6),
        address="$city{address.districts}区$street",
        company="{address.cities}{company.company_prefixes}{company.company_suffixes}",
    ),
    "ja_JP": Locale(
        phone=Number("[7-9]0%#######", "0##-####-####", "81", "0"),
        national_id=Number("###########!my_number!", "#### #### ####"),
        name="$last_name $first_name",
        mailbox=_ROMANIZED,
        street="{address.towns}%丁目<%|[12]#>番<%|1#>号",
        postcode=Number("%######", "###-####"),
        address="〒%##-#### $city$street",
        company="<株式会社|有限会社|合同会社>{person.last_names}{company.company_categories}",
    ),
    "fa_IR": Locale(
        phone=Number("9<0[1-5]|[13]#|2[0-2]>#######", "0### ### ####", "98", "0"),
        national_id=_digits("<00%|0%#|%##>######!code_melli!", 10),
        # Faker has no Persian names in Latin letters.
        mailbox="{person.en_US.first_names.ascii}.{person.en_US.last_names.ascii}",
        street="<خیابان|کوچه|بلوار> {person.last_names}، پلاک <%|%#|%##>",
        city="<تهران|مشهد|اصفهان|کرج|شیراز|تبریز|قم|اهواز|رشت|کرمان|یزد|همدان|اراک|ساری|زنجان>",
        postcode=Number("[13-9][13-9][13-9][13-9][1346-9]#####", "#####-#####"),
        address="$city، $street",
        company="<شرکت|گروه|صنایع> {person.last_names}",
    ),
}
