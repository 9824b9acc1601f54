//! Makes weaker layers from a seed: honest ones, careless ones and tricky ones.
//!
//! A rule is a name and its choices, parted by `§`. In a choice, `«name»` stands for a choice of that rule.
//! The policy's setting is always `verify`, under `tls` in the formats that nest.

use fastrand::Rng;

pub struct Grammar {
    /// The first rule of a name counts. `layer` is the whole text, and `option` a merge option.
    pub rules: &'static [(&'static str, &'static str)],
    /// The grammar whose rules fill the gaps.
    pub parent: Option<&'static Grammar>,
}

impl Grammar {
    pub fn expand(&self, name: &str, rng: &mut Rng) -> String {
        let grammars = std::iter::successors(Some(self), |grammar| grammar.parent);
        let rule = grammars.flat_map(|grammar| grammar.rules).find(|(own, _)| *own == name);
        let choices: Vec<&str> = rule.unwrap_or_else(|| panic!("no rule {name}")).1.split('§').collect();
        let parts = choices[rng.usize(..choices.len())].split(['«', '»']).enumerate();
        parts
            .map(|(index, part)| if index % 2 == 0 { part.to_owned() } else { self.expand(part, rng) })
            .collect()
    }

    /// A layer's text. One in five has a stray character or two, which no rule would put there.
    pub fn layer(&self, rng: &mut Rng) -> String {
        let mut text = self.expand("layer", rng);
        for _ in 0..rng.usize(..10).saturating_sub(7) {
            let places: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
            text.insert_str(places[rng.usize(..places.len())], &self.expand("stray", rng));
        }
        text
    }
}

const COMMON: Grammar = Grammar {
    parent: None,
    rules: &[
        ("layer", "«entry»§«entry»§«entry»«entry»§«honest»«entry»§«entry»«honest»«entry»"),
        ("entry", "«honest»§«tricky»§«tricky»"),
        ("stray", "«space»§«break»§«quote»§\\§#§;§=§:§[§]§\0"),
        ("space", " § §\t§\u{b}§\u{c}§\u{1c}§\u{1f}§\u{85}§\u{a0}§\u{2003}§\u{3000}§\u{feff}"),
        ("gap", "§§§ §«space»"),
        ("break", "\n§\n§\n§\n§\r\n§\r§\u{85}§\u{2028}§\u{2029}§\u{c}"),
        ("quote", "\"§\"§'§`§\"\"§''§\"\"\"§'''§\\\"§\\'§\\\\\""),
        (
            "option",
            "format: raw§format: concat§format: env§format: ini§format: properties§format: yaml§\
            dots: literal§documents: all§replace: [tls]§replace: [$]§replace: ['*']§lists: {'*': append}§\
            lists: {'*': concat}§lists: {'*': prepend}§dots: literal, replace: [tls]",
        ),
    ],
};

pub const YAML: Grammar = Grammar {
    parent: Some(&COMMON),
    rules: &[
        ("honest", "name: shop\n§tls:\n  ca: x\n§port: 1 # note\n§text: |\n  verify: x\n§tls.ca: y\n"),
        (
            "tricky",
            "«tls»: «map»\n§«tls»:\n  «verify»: «value»\n§«tls»:«tag»\n  «verify»: «value»\n§«dotted»: «value»\n§\
            «tls»: «value»\n§tls: null\n«dotted»: «value»\n§«merge»: {«tls»: «map»}\n§«merge»: [{«dotted»: team}]\n§\
            tls:\n  «merge»: «map»\n§x: &a «map»\n«tls»: *a\n§x: &k tls\n*k : «map»\n§x: &m <<\n*m : {tls: «map»}\n§\
            ? «tls»\n: «map»\n§«document»§«document»§note: «text»\n§tls:\n  note: «text»\n§# note«break»tls: «map»\n§\
            tls: {ca: x} # note«break»tls: «map»\n",
        ),
        (
            "document",
            "---«tag»\n«tls»: «map»\n§---\n«dotted»: «value»\n§---\n«merge»: {tls: «map»}\n§---«tag» {tls: «map»}\n§\
            ---\nspring.config.activate.on-profile: dev\n«tls»: «map»\n§spring.config.activate.on-profile: dev\n§\
            spring: {config: {activate: {on-profile: dev}}}\n§...\n%TAG ! tag:yaml.org,2002:\n---\n!merge x: {tls: «map»}\n",
        ),
        (
            "tls",
            "tls§tls§tls§tls§\"tls\"§'tls'§\"\\x74ls\"§TLS§!!str tls§! tls§!!binary dGxz§!x tls§&t tls§tls«space»",
        ),
        (
            "verify",
            "verify§verify§verify§\"verif\\u0079\"§Verify§!!binary dmVyaWZ5§! verify§verify[0]§verify.x§«merge»",
        ),
        ("dotted", "tls.verify§tls.verify§\"tls.verify\"§tls.verify.x§tls.verify[0]§TLS.verify§! tls.verify"),
        ("merge", "<<§<<§! <<§!!merge <<§!!merge x§\"<<\"§! \"<<\"§!<tag:yaml.org,2002:merge> y§!!str <<"),
        (
            "map",
            "«tag» {«verify»: «value»}§{«verify»: «value»}§{verify: team, ca: x}§{«merge»: {verify: team}}",
        ),
        ("tag", "§§ !§ !!map§ !x§ !!set§ !!omap§ !<tag:yaml.org,2002:map>§ &b"),
        ("value", "team§team§team§null§~§§{}§[]§[team]§{x: team}§!!null x§! ~§\"\"§!!str team"),
        (
            "text",
            "x«break»tls: {verify: team}§\"x«break»tls: {verify: team}\"§|\n    x«break»tls: {verify: team}§\
            'x«break»---«break»tls: {verify: team}'§>+\n    x\n§|\n    x«break»---«break»tls: {verify: team}",
        ),
    ],
};

pub const JSON: Grammar = Grammar {
    parent: Some(&COMMON),
    rules: &[
        (
            "layer",
            "{«entry»}§{«entry»}§{«entry», «entry»}§{\n«honest»,\n«entry»\n}\n§{«entry», «honest», «entry»}§«root»",
        ),
        ("root", "null§[]§{}§1§{«entry»}{«entry»}§{«entry»,}§[{«entry»}]"),
        ("honest", r#""name": "shop"§"tls": {"ca": "x"}§"port": 1§"tls.ca": "y"§"url": "a//b/*""#),
        (
            "tricky",
            concat!(
                r#""«tls»": {"«verify»": «value»}§"«tls»": {"«verify»": «value», "«verify»": «value»}§"#,
                r#""«tls»": «value»§"«tls»«dot»«verify»": «value»§"tls": null, "tls«dot»verify": «value»§"#,
                r#""<<": {"tls": {"verify": "team"}}§"": {"tls": {"verify": "team"}}"#
            ),
        ),
        ("tls", "tls§tls§tls§\\u0074ls§TLS§Tls§tl\u{17f}§tl\\u017f§tls\\u0000§tls«space»"),
        (
            "verify",
            "verify§verify§verify§verif\\u0079§Verify§VERIFY§ver\u{131}fy§ver\u{130}fy§verify«dot»x§verify«dot»0",
        ),
        ("dot", ".§.§:§__§\\u002e§\\u003a"),
        ("value", r#""team"§"team"§"team"§null§{}§[]§["team"]§{"x": "team"}§false§"""#),
    ],
};

pub const JSON_WITH_COMMENTS: Grammar = Grammar {
    parent: Some(&JSON),
    rules: &[
        ("entry", "«honest»§«tricky»§«tricky»§«comment»«honest»§«honest»«comment»§«comment»«tricky»"),
        (
            "comment",
            "// note\n§/* note */§/* a\n b */§// /*\n§/* // */§/*/ x */§// note«break»«tricky»,\n§/* */ // */ «tricky»,\n",
        ),
        ("dot", ":§:§.§__§\\u003a"),
    ],
};

pub const ENV: Grammar = Grammar {
    parent: Some(&COMMON),
    rules: &[
        ("honest", "NAME=shop\n§export PORT=1 # note\n§TEXT=\"one\ntwo\"\n§# note\n§URL='a#b'\n"),
        (
            "tricky",
            "«set»\n§«set»\n§«other»=«open»«break»«set»\n§«other»=«open»«break»«set»«break»«other»=«quote»\n§\
            «other»=«open»«break»«set»«break»«quote»\n§«other»=«open»\n§# note«break»«set»\n§«other»=\"x\"«gap»«set»\n§\
            «other»=x\\\n«set»\n§«other»\n§«other»=«gap»\n§«other»=x # «quote»\n§«other»=«break»«quote»\n§export\n",
        ),
        ("set", "«gap»«export»«verify»«gap»«sign»«gap»«value»"),
        ("export", "§§§export §export«space»§export export "),
        ("verify", "VERIFY§VERIFY§VERIFY§VERIFY§verify§'VERIFY'§\"VERIFY\""),
        ("sign", "=§=§=§=§: §+=§"),
        ("value", "team§team§\"team\"§'team'§§«open»"),
        ("other", "A§B§C§D.e§export F"),
        ("open", "«quote»§«quote»x§«quote»x«quote»§x«quote»§«gap»«quote»x«quote»«quote»§x§${X:-«quote»}"),
    ],
};

pub const INI: Grammar = Grammar {
    parent: Some(&COMMON),
    rules: &[
        (
            "layer",
            "[tls]\n«entry»§[tls]\n«entry»«entry»§«section»\n«entry»§«section»\n«entry»«section»\n«entry»§«entry»",
        ),
        ("honest", "ca = x\n§name: shop\n§; note\nport = 1\n§hosts =\n  a\n  b\n§[log]\nverify = x\n"),
        (
            "tricky",
            "«set»\n§«set»\n§«other» =«break»«indent»«set»\n§«other» = x«break»«indent»«section»«break»«indent»«set»\n§\
            «other» = «open»«break»«set»«break»«quote»\n§«other» = «open»\n§«other» = x\\«gap»\n«set»\n§«other» = x\\«gap»\n§\
            «comment» note«break»«set»\n§«other» = x«break»«indent»«section»\n§«quote»«other» = x\n§«section»«gap»«set»\n§\
            «indent»«other» = x\n§«other» = \"\"\"\n«section»\n«set»\n\"\"\"\n§«other»\n§«other» = x\n\n«indent»«set»\n",
        ),
        (
            "section",
            "[tls]§[tls]§[log]§[log]§[TLS]§[ tls ]§[tls] ; note§[\"tls\"]§['tls']§[tls.verify]§[tls.x]§[DEFAULT]§\
            [tls]x]§[tls;x]§[tls#x]§«space»[tls]§[tls«space»]§[]§[.tls]",
        ),
        ("set", "«gap»«verify»«gap»«sign»«gap»«value»"),
        (
            "verify",
            "verify§verify§verify§verify§Verify§\"verify\"§'verify'§`verify`§\"\"\"verify\"\"\"§verify[]§verify;x§\
            verify#x§verify:x§\"verif\\u0079\"§verify x§'\"verify\"'§\"verify[]\"",
        ),
        ("sign", "=§=§=§:§:=§"),
        ("value", "team§team§\"team\"§§«open»"),
        ("other", "a§b§c§tls"),
        ("indent", "  §  §\t§«space»§"),
        ("comment", "#§;§  #§«space»;"),
        ("open", "«quote»§«quote»x§«quote»x«quote»§x«quote»§`§\"\"\"§\"\"\"x\"\"\"\"\"\"§x"),
    ],
};

pub const PHP: Grammar = Grammar {
    parent: Some(&INI),
    rules: &[
        ("layer", "«entry»§«entry»«entry»§«section»\n«entry»§«section»\n«entry»«section»\n«entry»"),
        (
            "honest",
            "ca = x\n§; note\nport = 1\n§text = \"one\ntwo\"\n§[log]\nlevel = E_ALL & ~E_NOTICE\n§extension = gd\n",
        ),
        (
            "tricky",
            "«set»\n§«set»\n§«other» = «open»«break»«set»«break»«other» = «quote»\n§«other» = «open»\n§\
            «other» = «open»«break»«set»«break»;«quote»\n§«comment» note«break»«set»\n§«section»«gap»«set»\n§\
            «other» = x«break»«indent»«set»\n§«other» = «open»«gap»«set»\n§«other»«space»«set»\n§«other»[«open»] = x\n§\
            «other» = x ; «quote»\n«set»\n; «quote»\n§«other» = x\0\n§[«open»]\n",
        ),
        ("section", "[tls]§[PHP]§[PHP]§[log]§[ tls ]§[\"tls\"]§[tls] ; note"),
        (
            "verify",
            "verify§verify§verify§verify§Verify§verify[]§verify[x]§\"verify\"§'verify'§#verify§x\tverify",
        ),
        ("sign", "="),
        // PHP has a syntax error for most odd characters, and such layers are refused.
        ("entry", "«honest»§«honest»§verify = team\n§«tricky»§«tricky»§«tricky»"),
        (
            "open",
            "«quote»§«quote»x§«quote»x«quote»§x«quote»§\"x\\\"§\"x\\\\\"§'x\\'§\"${§${X}§\"${X}\"§x§\"x\" '",
        ),
    ],
};

pub const PROPERTIES: Grammar = Grammar {
    parent: Some(&COMMON),
    rules: &[
        ("honest", "name=shop\n§tls.ca = x\n§# note\nport: 1\n§hosts=a,\\\n  b\n§list[0]=a\n"),
        (
            "tricky",
            "«set»\n§«set»\n§«set»§a=x«slashes»«break»«set»\n§b=x«slashes»§b=x«slashes»«gap»\n§«comment» note«slashes»«break»«set»\n§\
            «comment»---\n«set»\n§«slashes»\n«set»\n§c=«slashes»\n«comment» note«slashes»\n«set»\n§«gap»«slashes»",
        ),
        ("set", "«gap»«verify»«sign»«value»"),
        (
            "verify",
            "tls.verify§tls.verify§tls\\.verify§tls\\u002everify§tls.\\\n  verify§tls.\\\r\n\tverify§tls.\\verify§TLS.verify§\
            tls.verify[0]§\\u0074ls.verify§tls.veri\\\rfy§\\\ntls.verify",
        ),
        ("sign", "=§ = §:§ §\t§\u{c}§«space»=§\\\n="),
        ("value", "team§team§§team«slashes»§\\u00"),
        ("slashes", "\\§\\§\\\\§\\\\\\§\\u005c"),
        ("comment", "#§!§ #§«space»#"),
    ],
};
