//! The cases that the odds and trips were set by.

use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hash::Hasher;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigUint;

use crate::input::*;

fn hash(mut hasher: impl Hasher, bytes: &[u8]) -> u64 {
    hasher.write(bytes);
    hasher.finish()
}

struct Sum(u32);

impl utf8parse::Receiver for Sum {
    fn codepoint(&mut self, c: char) {
        self.0 = self.0.wrapping_add(c.into());
    }

    fn invalid_sequence(&mut self) {}
}

fn big(bytes_long: usize) -> BigUint {
    BigUint::from_bytes_le(&bytes()[..bytes_long])
}

fn xml() -> String {
    format!("<a>{}</a>", records(|a, b, n| format!("<{a} id=\"{n}\">{b} {a}</{a}>\n")))
}

cases! {
    adler [N] (v: [u8] = bytes()) { adler2::adler32_slice(v) }
    base32_encode [N] (v: [u8] = bytes()) { base32::encode(base32::Alphabet::Crockford, v) }
    base32_decode [N.div_ceil(5) * 8] (v: str = base32::encode(base32::Alphabet::Crockford, &bytes())) {
        base32::decode(base32::Alphabet::Crockford, v)
    }
    base64_encode [N, N / 6] (v: [u8] = bytes()) { STANDARD.encode(v) }
    base64_decode [N / 3 * 4] (v: str = STANDARD.encode(bytes())) { STANDARD.decode(v) }
    base58_encode [] (v: [u8] = bytes()[..256].to_vec()) { bs58::encode(v).into_string() }
    base58_decode [] (v: str = bs58::encode(&bytes()[..256]).into_string()) { bs58::decode(v).into_vec() }
    count_bytes [N, N / 8] (v: [u8] = bytes()) { bytecount::count(v, b'\n') }
    count_characters [N] (v: [u8] = bytes()) { bytecount::naive_num_chars(v) }
    crc_32 [N] (v: [u8] = bytes()) {
        static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
        CRC.checksum(v)
    }
    crc_64_sliced [N] (v: [u8] = bytes()) {
        static CRC: crc::Crc<u64, crc::Table<16>> = crc::Crc::<u64, crc::Table<16>>::new(&crc::CRC_64_XZ);
        CRC.checksum(v)
    }
    csv_records [] (v: str = records(|a, b, n| format!("{a},\"{b} {a}\",{n}\n"))) {
        let (mut reader, mut rest) = (csv_core::Reader::new(), v.as_bytes());
        let (mut fields, mut ends) = ([0; 256], [0; 8]);
        while !rest.is_empty() {
            rest = &rest[reader.read_record(rest, &mut fields, &mut ends).1..];
        }
        ends
    }
    data_encode [N] (v: [u8] = bytes()) { data_encoding::BASE32.encode(v) }
    data_decode [N * 2] (v: str = hex::encode(bytes())) { data_encoding::HEXLOWER.decode(v.as_bytes()) }
    fast_deflate [N, N / 8] (v: [u8] = bytes()) { fdeflate::compress_to_vec(v) }
    fast_inflate [N] (v: [u8] = miniz_oxide::deflate::compress_to_vec_zlib(&bytes(), 6)) {
        fdeflate::decompress_to_vec(v).ok()
    }
    set_bits [] (v: fixedbitset::FixedBitSet = numbers().iter().map(|&it| it as usize % N).collect()) {
        v.ones().fold(0, |sum, bit| sum ^ bit)
    }
    fnv_hash [N] (v: [u8] = bytes()) { hash(fnv::FnvHasher::default(), v) }
    glob_match [] (v: (glob::Pattern, Vec<String>) = (glob::Pattern::new("*[a-f]?i*n").unwrap(), words())) {
        v.1.iter().filter(|word| v.0.matches(word)).count()
    }
    snake_case [N, characters()] (v: str = text()) { heck::ToSnakeCase::to_snake_case(v) }
    hex_encode [N, 2 * N] (v: [u8] = bytes()) { hex::encode(v) }
    hex_decode [N, 2 * N] (v: str = hex::encode(bytes())) { hex::decode(v) }
    escape_html [N] (v: str = text()) { html_escape::encode_safe(v).len() }
    unescape_html [] (v: str = html_escape::encode_safe(&text()).into_owned()) {
        html_escape::decode_html_entities(v).len()
    }
    http_headers [] (v: str = records(|a, b, n| format!("X-{a}: {b} {a}; id={n}\r\n")) + "\r\n") {
        httparse::parse_headers(v.as_bytes(), &mut [httparse::EMPTY_HEADER; 1000]).is_ok()
    }
    print_integers [N] (v: [u32] = numbers()) {
        let mut out = Vec::new();
        v.iter().for_each(|&it| out.extend_from_slice(itoa::Buffer::new().format(it).as_bytes()));
        out
    }
    json_parse [] (v: str = format!("[{}0]", records(|a, b, n| format!("{{\"{a}\": \"{b} {a}\", \"id\": {n}}},\n")))) {
        json::parse(v)
    }
    json_print [N] (v: json::JsonValue = json::JsonValue::from(text())) { v.dump() }
    leb128_write [N] (v: [u32] = numbers()) {
        let mut out = Vec::new();
        v.iter().for_each(|&it| drop(leb128::write::unsigned(&mut out, it.into())));
        out
    }
    lz4_compress [N] (v: [u8] = bytes()) { lz4_flex::compress(v) }
    lz4_decompress [N] (v: [u8] = lz4_flex::compress(&bytes())) { lz4_flex::decompress(v, N) }
    md5_digest [N, N / 4] (v: [u8] = bytes()) { md5::compute(v) }
    find_byte [N, N / 8] (v: [u8] = bytes()) { memchr::arch::all::memchr::One::new(b'~').find(v) }
    find_two_way [N] (v: [u8] = bytes()) {
        memchr::arch::all::twoway::Finder::new(b"the Licensee").find(v, b"the Licensee")
    }
    find_rabin_karp [N] (v: [u8] = bytes()) {
        memchr::arch::all::rabinkarp::Finder::new(b"the Licensee").find(v, b"the Licensee")
    }
    find_shift_or [N] (v: [u8] = bytes()) {
        memchr::arch::all::shiftor::Finder::new(b"the Licensee").map(|it| it.find(v))
    }
    deflate [] (v: [u8] = bytes()) { miniz_oxide::deflate::compress_to_vec(v, 6) }
    inflate [N] (v: [u8] = miniz_oxide::deflate::compress_to_vec(&bytes(), 6)) {
        miniz_oxide::inflate::decompress_to_vec(v)
    }
    deflate_quickly [N] (v: [u8] = bytes()) { miniz_oxide::deflate::compress_to_vec(v, 1) }
    percent_encode [N] (v: str = text()) {
        percent_encoding::utf8_percent_encode(v, percent_encoding::NON_ALPHANUMERIC).collect::<String>()
    }
    percent_decode [N] (v: str = text().replace(' ', "%20")) {
        percent_encoding::percent_decode_str(v).collect::<Vec<u8>>()
    }
    qoi_encode [N, 4 * N] (v: [u8] = picture()) { qoi::encode_to_vec(v, 256, N as u32 / 256) }
    qoi_decode [N, 4 * N] (v: [u8] = qoi::encode_to_vec(picture(), 256, N as u32 / 256).unwrap()) {
        qoi::decode_to_vec(v)
    }
    fx_hash [N, N / 8] (v: [u8] = bytes()) { hash(rustc_hash::FxHasher::default(), v) }
    print_floats [N] (v: [u32] = numbers()) {
        v.iter().map(|&it| ryu::Buffer::new().format_finite(f64::from(it) / 7.0).len()).sum::<usize>()
    }
    sea_hash [N, N / 8] (v: [u8] = bytes()) { seahash::hash(v) }
    parse_versions [] (v: str = records(|a, _, n| format!("{}.{}.{n}-{a}\n", n % 7, n % 100))) {
        v.lines().filter(|it| semver::Version::parse(it).is_ok()).count()
    }
    split_shell [] (v: str = records(|a, b, n| format!("--{a} \"{b} {n}\" "))) { shlex::split(v) }
    sip_hash [N, N / 8] (v: [u8] = bytes()) { hash(siphasher::sip::SipHasher24::new(), v) }
    snappy_compress [N] (v: [u8] = bytes()) { snap::raw::Encoder::new().compress_vec(v) }
    snappy_decompress [N] (v: [u8] = snap::raw::Encoder::new().compress_vec(&bytes()).unwrap()) {
        snap::raw::Decoder::new().decompress_vec(v)
    }
    levenshtein [200 * 200] (v: [String; 2] = pair()) { strsim::levenshtein(&v[0], &v[1]) }
    damerau [200 * 200] (v: [String; 2] = pair()) { strsim::damerau_levenshtein(&v[0], &v[1]) }
    alignment [200 * 200] (v: [String; 2] = pair()) { strsim::osa_distance(&v[0], &v[1]) }
    jaro [] (v: [String; 2] = pair()) { strsim::jaro(&v[0], &v[1]) }
    hamming [200] (v: [String; 2] = pair()) { strsim::hamming(&v[0], &v[1]) }
    wrap [N, characters()] (v: str = text()) { textwrap::fill(v, 40) }
    xxhash_32 [N, N / 4] (v: [u8] = bytes()) { twox_hash::XxHash32::oneshot(0, v) }
    xxhash_64 [N, N / 8] (v: [u8] = bytes()) { twox_hash::XxHash64::oneshot(0, v) }
    width [N, characters()] (v: str = text()) { unicode_width::UnicodeWidthStr::width(v) }
    decode_utf8 [N] (v: [u8] = bytes()) {
        let (mut parser, mut sum) = (utf8parse::Parser::new(), Sum(0));
        v.iter().for_each(|&byte| parser.advance(&mut sum, byte));
        sum.0
    }
    lzw_encode [N] (v: [u8] = bytes()) { weezl::encode::Encoder::new(weezl::BitOrder::Msb, 8).encode(v) }
    lzw_decode [N] (v: [u8] = weezl::encode::Encoder::new(weezl::BitOrder::Msb, 8).encode(&bytes()).unwrap()) {
        weezl::decode::Decoder::new(weezl::BitOrder::Msb, 8).decode(v)
    }
    xml_tokens [] (v: str = format!("<a>{}</a>", records(|a, b, n| format!("<{a} id=\"{n}\">{b} {a}</{a}>\n")))) {
        xmlparser::Tokenizer::from(v).count()
    }
    sort_unstable [] (v: [u32] = numbers()) {
        let mut sorted = v.to_vec();
        sorted.sort_unstable();
        sorted
    }
    heap_sort [] (v: [u32] = numbers()) { BinaryHeap::from(v.to_vec()).into_sorted_vec() }
    hash_map [N] (v: (HashMap<u32, u32>, Vec<u32>) = (numbers().into_iter().zip(0..9999).collect(), numbers())) {
        v.1.iter().filter_map(|key| v.0.get(key)).fold(0, |a, b| a ^ b)
    }
    tree_map [] (v: (BTreeMap<u32, u32>, Vec<u32>) = (numbers().into_iter().zip(0..9999).collect(), numbers())) {
        v.1.iter().filter_map(|key| v.0.get(key)).fold(0, |a, b| a ^ b)
    }
    count_words [N, characters()] (v: str = text()) { v.split_whitespace().count() }
    utf16 [N, characters()] (v: str = text()) { v.encode_utf16().collect::<Vec<_>>() }
    parse_integers [] (v: Vec<String> = numbers().iter().map(u32::to_string).collect()) {
        v.iter().filter_map(|it| it.parse::<u32>().ok()).fold(0, |a, b| a ^ b)
    }
    deduplicate [N] (v: [u32] = numbers()) {
        let mut kept = v.to_vec();
        kept.dedup();
        kept
    }
    rolling_adler [N] (v: [u8] = bytes()) { adler32::RollingAdler32::from_buffer(v).hash() }
    find_patterns [N] (v: (aho_corasick::AhoCorasick, String) = (aho_corasick::AhoCorasick::new(["patent", "copyright", "Work", "shall"]).unwrap(), text())) {
        v.0.find_iter(&v.1).count()
    }
    cobs_encode [N] (v: [u8] = picture()[..N].to_vec()) { cobs::encode_vec(v) }
    cobs_decode [N] (v: [u8] = cobs::encode_vec(&picture()[..N])) { cobs::decode_vec(v).ok() }
    quantise [] (v: [u8] = picture()) { color_quant::NeuQuant::new(10, 256, v).color_map_rgba() }
    crc_16 [N] (v: [u8] = bytes()) { crc16::State::<crc16::ARC>::calculate(v) }
    transliterate [N, characters()] (v: str = "é".to_owned() + &text()) { deunicode::deunicode(v) }
    difference [200 * 200] (v: [String; 2] = pair()) { diff::chars(&v[0], &v[1]).len() }
    edits [200 * 200] (v: [String; 2] = pair()) { edit_distance::edit_distance(&v[0], &v[1]) }
    parse_floats [] (v: Vec<String> = numbers().iter().map(|&it| (f64::from(it) / 7.0).to_string()).collect()) {
        v.iter().filter_map(|it| fast_float2::parse::<f64, _>(it).ok()).sum::<f64>()
    }
    index_words [] (v: [String] = words()) { v.iter().map(String::as_str).collect::<indexmap::IndexSet<_>>().len() }
    inflate_stream [] (v: [u8] = miniz_oxide::deflate::compress_to_vec(&bytes(), 6)) { inflate::inflate_bytes(v) }
    lzf_compress [] (v: [u8] = bytes()) { lzf::compress(v).ok() }
    lzf_decompress [] (v: [u8] = lzf::compress(&bytes()).unwrap()) { lzf::decompress(v, N).ok() }
    lzma_decompress [N] (v: [u8] = { let mut out = Vec::new(); lzma_rs::lzma_compress(&mut &bytes()[..], &mut out).unwrap(); out }) {
        let mut out = Vec::new();
        lzma_rs::lzma_decompress(&mut &v[..], &mut out).ok().map(|()| out)
    }
    murmur [N, N / 4] (v: [u8] = bytes()) { murmur3::murmur3_32(&mut &v[..], 0).ok() }
    natural_order [] (v: [String] = words()) {
        v.windows(2).filter(|it| natord::compare(&it[0], &it[1]).is_lt()).count()
    }
    big_product [30 * 30] (v: BigUint = big(240)) { v * v }
    big_quotient [] (v: [BigUint; 2] = [big(2000), big(400)]) { &v[0] / &v[1] }
    big_decimal [] (v: BigUint = big(400)) { v.to_str_radix(10) }
    xml_events [] (v: str = xml()) {
        let mut reader = quick_xml::Reader::from_str(v);
        std::iter::from_fn(|| reader.read_event().ok().filter(|it| *it != quick_xml::events::Event::Eof)).count()
    }
    printable_encode [N] (v: [u8] = bytes()) { quoted_printable::encode(v) }
    printable_decode [] (v: [u8] = quoted_printable::encode(bytes())) {
        quoted_printable::decode(v, quoted_printable::ParseMode::Robust).ok()
    }
    radix_sort [] (v: [u32] = numbers()) {
        let mut sorted = v.to_vec();
        radsort::sort(&mut sorted);
        sorted
    }
    find_regex [] (v: (regex_lite::Regex, String) = (regex_lite::Regex::new("[A-Z][a-z]+ of").unwrap(), text())) {
        v.0.find_iter(&v.1).count()
    }
    xml_tree [] (v: str = xml()) { roxmltree::Document::parse(v).is_ok() }
    suffixes [] (v: str = text()) { suffix::SuffixTable::new(v).len() }
    keccak [] (v: [u8] = bytes()) {
        use tiny_keccak::Hasher;
        let (mut hasher, mut digest) = (tiny_keccak::Sha3::v256(), [0; 32]);
        hasher.update(v);
        hasher.finalize(&mut digest);
        digest
    }
    json_values [] (v: str = format!("[{}0]", records(|a, b, n| format!("[\"{a} {b} {a}\", {n}],\n")))) {
        v.parse::<tinyjson::JsonValue>().is_ok()
    }
    decompose [N, characters()] (v: str = text()) {
        unicode_normalization::UnicodeNormalization::nfd(v).collect::<String>()
    }
    graphemes [N, characters()] (v: str = text()) {
        unicode_segmentation::UnicodeSegmentation::graphemes(v, true).count()
    }
    url_encode [N] (v: str = text()) { urlencoding::encode(v).len() }
    url_decode [N] (v: str = urlencoding::encode(&text()).into_owned()) { urlencoding::decode_binary(v.as_bytes()).len() }
    wildcard [N, characters()] (v: (wildmatch::WildMatch, String) = (wildmatch::WildMatch::new("*Licen?e*~"), text())) {
        v.0.matches(&v.1)
    }
    wy_hash [N, N / 4, N / 8] (v: [u8] = bytes()) { wyhash::wyhash(v, 0) }
    xxh3 [N, N / 4, N / 8] (v: [u8] = bytes()) { xxhash_rust::xxh3::xxh3_64(v) }
    z85_encode [N, N / 4] (v: [u8] = bytes()) { z85::encode(v) }
    z85_decode [N / 4 * 5] (v: str = z85::encode(bytes())) { z85::decode(v).ok() }
    lowercase [N, characters()] (v: str = "é".to_owned() + &text()) { v.to_lowercase() }
    replace [N] (v: str = text()) { v.replace("the", "a") }
    validate_utf8 [N, N / 8] (v: [u8] = bytes()) { std::str::from_utf8(v).is_ok() }
    sort_stably [] (v: [u32] = numbers()) {
        let mut sorted = v.to_vec();
        sorted.sort();
        sorted
    }
    binary_search [] (v: [Vec<u32>; 2] = [(0..4096).map(|it| it * 7).collect(), numbers()]) {
        v[1].iter().filter(|key| v[0].binary_search(key).is_ok()).count()
    }
}
