"""Tables of customers in many languages, with model-labelled columns, for measuring the scan.

The locales and headings of `SET_ASIDE` were fixed before the scan was tuned, and were not run until
it was. Do not tune on them.
"""

# ruff: noqa: E501, RUF001

import datetime as dt
import random

import polars as pl
from faker import Faker

ROWS = 150
# The first twelve columns are identifiers, and the other fourteen are not.
IDENTIFIERS = 12

TUNING = [
    ("en_US", "customer_id|full_name|first_name|last_name|email|phone|address|ssn|card|ip|username|"
     "notes|birth_date|city|zip|job|country|company|product|color|amount|year|ratio|index|"
     "quantity|created"),
    ("en_GB", "acct_ref|Holder|Forenames|Family|E-Mail|Landline|Line 1|NI no.|Payment|"
     "Last seen from|Handle|Agent remarks|Born|Post town|Outward|Trade|Nation|Supplier|Article|Shade|Net|"
     "FY|P/E|Gearing|Units|Opened"),
    ("fa_IR", "شناسه مشتری|نام و نام خانوادگی|نام|نام خانوادگی|ایمیل|شماره تماس|نشانی|کد ملی|"
     "شماره کارت|آی پی|نام کاربری|توضیحات|تاریخ تولد|شهر|کد پستی|شغل|کشور|نام شرکت|نام کالا|رنگ|"
     "مبلغ|سال|نسبت|شاخص|تعداد|تاریخ ثبت"),
    ("de_DE", "Kundennr|Ansprechpartner|Rufname|Familienname|E-Mail|Rufnummer|Straße|SV-Nummer|"
     "Kartennummer|IP|Benutzername|Notizen|Geb.-Datum|Ort|PLZ|Beruf|Land|Firma|Artikel|Farbe|"
     "Betrag|Jahr|Quote|Index|Menge|Angelegt"),
    ("ru_RU", "Код клиента|ФИО|Имя|Фамилия|Почта|Телефон|Адрес|ИНН|Номер карты|IP-адрес|Логин|"
     "Комментарий|Дата рождения|Город|Индекс|Должность|Страна|Компания|Товар|Цвет|Сумма|Год|"
     "Коэффициент|Доля|Количество|Создан"),
    ("ja_JP", "顧客番号|氏名|名|姓|メール|電話番号|住所|個人番号|カード番号|接続元|ユーザー名|備考|"
     "生年月日|市区町村|郵便番号|職業|国|会社名|商品名|色|金額|年度|比率|指数|数量|登録日"),
    ("zh_CN", "客户编号|客户姓名|名字|姓氏|电子邮件|联系电话|详细地址|证件号码|银行卡号|登录IP|用户名|"
     "备注|出生日期|城市|邮政编码|职业|国家|公司名称|产品名称|颜色|金额|年份|"
     "比率|指数|数量|创建日期"),
    ("tr_TR", "Müşteri No|Ad Soyad|Adı|Soyadı|E-posta|Cep|Adres|TC Kimlik No|Kart No|IP|"
     "Kullanıcı Adı|Açıklama|Doğum Tarihi|Şehir|Posta Kodu|Meslek|Ülke|Firma Adı|Ürün Adı|Renk|"
     "Tutar|Yıl|Oran|Endeks|Adet|Kayıt Tarihi"),
    ("pl_PL", "Nr klienta|Imię i nazwisko|Imię|Nazwisko|E-mail|Komórka|Ulica|PESEL|Numer karty|IP|"
     "Login|Uwagi|Data urodzenia|Miasto|Kod pocztowy|Zawód|Kraj|Firma|Produkt|Kolor|Kwota|Rok|"
     "Wskaźnik|Udział|Ilość|Utworzono"),
    ("hi_IN", "ग्राहक संख्या|पूरा नाम|पहला नाम|उपनाम|ईमेल|मोबाइल|पता|आधार|कार्ड संख्या|आईपी|"
     "उपयोगकर्ता नाम|टिप्पणी|जन्म तिथि|शहर|पिन कोड|पेशा|देश|कंपनी|उत्पाद|रंग|राशि|वर्ष|अनुपात|"
     "सूचकांक|मात्रा|तारीख"),
    ("pt_BR", "cod_cliente|nome_completo|primeiro_nome|sobrenome|email|fone|endereco|documento|"
     "cartao|ip|usuario|obs|dt_nasc|cidade|cep|cargo|pais|razao_social|produto|cor|valor|ano|"
     "taxa|indice|qtd|criado_em"),
    ("id_ID", "no_pelanggan|nama_lengkap|nama_depan|nama_belakang|surel|no_wa|alamat|nik|no_kartu|"
     "ip|nama_pengguna|catatan|tgl_lahir|kota|kode_pos|pekerjaan|negara|perusahaan|nama_barang|"
     "warna|jumlah_bayar|tahun|rasio|indeks|banyak|dibuat"),
]  # fmt: skip

SET_ASIDE = [
    ("en_AU", "Party Ref|Addressee|Christian Name|Last|Electronic Mail|Daytime No|Premises|TFN|"
     "Instrument|Origin Host|Sign-in|Case Narrative|D.O.B.|Locality|P/Code|Vocation|Domicile|"
     "Vendor|Line Item|Finish|Gross|Season|Yield|Beta|Pack Size|Lodged"),
    ("en_IE", "CRN|NM_FULL|GVN|SRNM|EML|CNTCT_1|RES_LN1|PPSN|PAN_NO|SRC_ADR|USR|RMKS|BDATE|TWN|"
     "PCODE|OCC|CTRY|ORG_NM|PRD_DESC|CLR|AMT|YR|RT|IDX|QTY|CRT_DT"),
    ("cs_CZ", "Číslo zákazníka|Celé jméno|Jméno|Příjmení|E-mail|Mobil|Ulice|Rodné číslo|"
     "Číslo karty|IP|Uživatel|Poznámka|Datum narození|Obec|PSČ|Povolání|Země|Společnost|Zboží|Barva|"
     "Částka|Rok|Poměr|Index|Počet|Vytvořeno"),
    ("el_GR", "Κωδικός πελάτη|Ονοματεπώνυμο|Όνομα|Επώνυμο|Ηλ. ταχυδρομείο|Τηλέφωνο|Διεύθυνση|ΑΜΚΑ|"
     "Κάρτα|IP|Χρήστης|Σχόλια|Ημ. γέννησης|Πόλη|ΤΚ|Επάγγελμα|Χώρα|Εταιρεία|Προϊόν|Χρώμα|Ποσό|"
     "Έτος|Λόγος|Δείκτης|Ποσότητα|Εγγραφή"),
    ("fi_FI", "Asiakasnumero|Koko nimi|Etunimi|Sukunimi|Sähköposti|Puhelin|Katuosoite|"
     "Henkilötunnus|Kortti|IP|Käyttäjätunnus|Lisätiedot|Syntymäaika|Kunta|Postinumero|Ammatti|Maa|Yritys|"
     "Tuote|Väri|Summa|Vuosi|Suhde|Indeksi|Määrä|Luotu"),
    ("he_IL", "מספר לקוח|שם מלא|שם פרטי|שם משפחה|דואל|טלפון|כתובת|תעודת זהות|כרטיס|כתובת רשת|"
     "שם משתמש|הערות|תאריך לידה|עיר|מיקוד|מקצוע|מדינה|חברה|מוצר|צבע|סכום|שנה|יחס|מדד|כמות|נוצר"),
    ("hu_HU", "Ügyfélszám|Teljes név|Keresztnév|Vezetéknév|E-mail cím|Telefonszám|Utca|"
     "Személyi szám|Kártyaszám|IP-cím|Felhasználónév|Megjegyzés|Születési dátum|Település|"
     "Irányítószám|Foglalkozás|Ország|Cég|Termék|Szín|Összeg|Év|Arány|Mutató|Darab|Létrehozva"),
    ("ko_KR", "고객번호|성명|이름|성|이메일|연락처|주소|주민등록번호|카드번호|접속주소|아이디|비고|"
     "생년월일|도시|우편번호|직업|국가|회사명|상품명|색상|금액|연도|비율|지수|수량|등록일"),
    ("sv_SE", "Kundnummer|Namn|Förnamn|Efternamn|E-post|Mobilnummer|Gatuadress|Personnr|Kortnummer|"
     "IP|Användarnamn|Anteckningar|Födelsedag|Postort|Postnummer|Yrke|Land|Företag|Vara|Färg|"
     "Belopp|År|Kvot|Index|Antal|Skapad"),
    ("th_TH", "รหัสลูกค้า|ชื่อ-นามสกุล|ชื่อ|นามสกุล|อีเมล|เบอร์โทร|ที่อยู่|เลขบัตรประชาชน|หมายเลขบัตร|"
     "ไอพี|ชื่อผู้ใช้|หมายเหตุ|วันเกิด|เมือง|รหัสไปรษณีย์|อาชีพ|ประเทศ|บริษัท|สินค้า|สี|ยอดเงิน|ปี|"
     "อัตราส่วน|ดัชนี|จำนวน|วันที่สร้าง"),
    ("uk_UA", "Код клієнта|ПІБ|Ім'я|Прізвище|Пошта|Мобільний|Вулиця|РНОКПП|Картка|IP|Користувач|"
     "Примітки|Дата народження|Місто|Поштовий індекс|Посада|Країна|Підприємство|Виріб|Колір|Сума|"
     "Рік|Коефіцієнт|Частка|Кількість|Створено"),
    ("vi_VN", "Mã khách hàng|Họ và tên|Tên|Họ|Thư điện tử|Số điện thoại|Địa chỉ|Số CCCD|Số thẻ|IP|"
     "Tên đăng nhập|Ghi chú|Ngày sinh|Thành phố|Mã bưu chính|Nghề nghiệp|Quốc gia|Công ty|"
     "Sản phẩm|Màu|Số tiền|Năm|Tỷ lệ|Chỉ số|Số lượng|Ngày tạo"),
]  # fmt: skip


def customers(locale, headings, rows=ROWS):
    """A table under `headings`, which have `|` between them."""
    faker, numbers = Faker(locale), random.Random(locale)
    faker.seed_instance(locale)
    ids, years = iter(range(7001, 10**6)), iter(range(2025 - rows, 3000))
    products = [" ".join(faker.words(2)).capitalize() for _ in range(60)]

    def day(first, days):
        return str(dt.date(first, 1, 1) + dt.timedelta(numbers.randrange(days)))

    makers = [
        lambda: next(ids),
        *(faker.name, faker.first_name, faker.last_name, faker.email, faker.phone_number),
        *(faker.street_address, faker.ssn, faker.credit_card_number, faker.ipv4, faker.user_name),
        lambda: faker.paragraph(2),
        lambda: day(1940, 22_000),
        *(faker.city, faker.postcode, faker.job, faker.country, faker.company),
        lambda: numbers.choice(products),
        faker.color_name,
        lambda: int(numbers.lognormvariate(13, 0.7)),
        lambda: next(years),
        lambda: round(numbers.gauss(14, 1.5), 6),
        lambda: round(numbers.gauss(61, 5), 6),
        lambda: numbers.randint(1, 40),
        lambda: day(2022, 900),
    ]
    names = headings.split("|")
    return pl.DataFrame(
        {name: [make() for _ in range(rows)] for name, make in zip(names, makers, strict=True)}
    )


def without_headings(table):
    return table.rename({name: f"c{at}" for at, name in enumerate(table.columns)})
