"""Words that give away what a column holds when its name does not. All in lower case."""

from tirai._columns.headings import words

FLAGS = words("true false yes no y n t f 0 1")
MISSING = words("na n/a nan null none nil unknown ? - --")

# Kinds whose cells are, as a whole, one of a few words.
LEVELS = {
    "sex": words(
        "m f male female man woman men women non-binary nonbinary masculino feminino femenino "
        "hombre mujer homme femme männlich weiblich laki-laki perempuan pria wanita 男 女"
    ),
    "title": words("mr mrs ms miss mx dr prof sir herr frau sr sra mme bapak ibu"),
    "demographic": words(
        "white black asian hispanic latino caucasian african-american native-american married "
        "single divorced widowed separated never-married"
    ),
    "belief": words(
        "christian catholic protestant muslim islam jewish hindu buddhist sikh atheist agnostic "
        "kristen katolik democrat republican heterosexual straight gay lesbian bisexual"
    ),
    "region": words(
        "al ak az ar ca co ct de fl ga hi id il in ia ks ky la me md ma mi mn ms mo mt ne nv nh nj "
        "nm ny nc nd oh ok or pa ri sc sd tn tx ut vt va wa wv wi wy california texas florida "
        "new-york pennsylvania illinois ohio georgia michigan massachusetts washington virginia us "
        "usa united-states uk gb united-kingdom canada mexico brazil germany france spain italy "
        "netherlands india china japan indonesia australia"
    ),
}

HEALTH = words(
    "disorder disease syndrome infection cancer carcinoma diabetes hypertension asthma depression "
    "anxiety fracture injury chronic acute pregnancy hiv flu influenza pneumonia bronchitis "
    "arthritis migraine obesity anemia stroke allergy allergic procedure therapy surgery"
)

# Common given names and surnames of many countries, without those that are everyday words.
NAMES = words(
    "james john robert michael william david richard joseph thomas charles christopher daniel "
    "matthew anthony donald steven paul andrew joshua kenneth kevin brian george timothy ronald "
    "edward jason jeffrey ryan jacob gary nicholas eric jonathan stephen larry justin scott "
    "brandon benjamin samuel gregory alexander patrick peter henry adam oliver liam noah ethan "
    "bob tom mary patricia jennifer linda elizabeth barbara susan jessica sarah karen lisa nancy "
    "betty margaret sandra ashley kimberly emily donna michelle carol amanda melissa deborah "
    "stephanie rebecca laura sharon cynthia amy angela anna emma nicole helen samantha rachel "
    "olivia sophia alice jane julia hannah smith johnson williams jones miller davis wilson "
    "anderson taylor moore jackson martin lee thompson harris clark lewis robinson walker allen "
    "wright adams nelson baker campbell mitchell roberts evans davies murphy kelly "
    "jose juan luis carlos jorge pedro miguel antonio francisco manuel javier diego joao lucas "
    "gabriel rafael maria ana carmen sofia lucia isabel marta paula beatriz fernanda garcia "
    "rodriguez martinez hernandez lopez gonzalez perez sanchez ramirez torres fernandez gomez diaz "
    "silva santos oliveira souza pereira costa ferreira alves lima jean pierre michel philippe "
    "louis nicolas marie nathalie isabelle sophie camille bernard dubois durand moreau lefebvre "
    "hans klaus wolfgang stefan andreas jan lukas ursula monika petra sabine muller schmidt "
    "schneider fischer weber meyer wagner becker jansen vries giuseppe giovanni marco luca giulia "
    "francesca rossi russo bianchi ivan sergei dmitri olga elena natalia piotr kowalski nowak "
    "mohammed muhammad mohamed ahmed ahmad ali omar hassan hussein ibrahim yusuf reza mehmet "
    "fatima aisha maryam zahra khan raj rahul amit priya anita singh kumar sharma patel gupta "
    "budi agus andi eko dian rina siti sri dewi putri putra nur rizky wijaya santoso saputra "
    "hidayat lestari setiawan siregar wei ming wang li zhang liu chen yang huang zhao wu kim choi "
    "nguyen tran sato suzuki tanaka takahashi hiroshi yuki kwame chinedu okafor mensah"
)
HAN_SURNAMES = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐"
