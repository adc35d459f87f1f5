//! The cases that only judge. They share no crate but the standard library with the others. One whose
//! result leads to a change moves to `tuned`.

use std::collections::BTreeSet;

use crate::input::*;

fn versions() -> [String; 2] {
    let text = text();
    [text.replace("café", "tea"), text]
}

fn markup() -> String {
    format!("<a>{}</a>", records(|a, b, n| format!("<{a} id=\"{n}\">{b} &amp; {a}</{a}>\n")))
}

fn sorted_with(numbers: &[u32], sort: impl Fn(&mut Vec<u32>)) -> Vec<u32> {
    let mut sorted = numbers.to_vec();
    sort(&mut sorted);
    sorted
}

fn places() -> Vec<[f64; 2]> {
    let place = |it: u32| f64::from(it.wrapping_mul(2654435761));
    numbers().into_iter().zip(0..2000).map(|(a, b)| [place(a ^ b), place(b * b)]).collect()
}

cases! {
    compare_names [] (v: [String] = records(|a, _, n| format!("{a}{n} ")).split(' ').map(String::from).collect::<Vec<_>>()) {
        v.iter().filter(|it| alphanumeric_sort::compare_str(it, format!("{it}1")).is_lt()).count()
    }
    to_ascii [N, characters()] (v: str = text()) { any_ascii::any_ascii(v) }
    base45_encode [N, N / 2] (v: [u8] = bytes()) { base45::encode(v) }
    base85_encode [N, N / 4] (v: [u8] = bytes()) { base85::encode(v) }
    base85_decode [N / 4 * 5] (v: str = base85::encode(&bytes())) { base85::decode(v).ok() }
    bech32_regroup [N] (v: [u8] = bytes()) { bech32::ToBase32::to_base32(&v) }
    blake2 [] (v: [u8] = bytes()) { blake2b_simd::blake2b(v) }
    read_integers [] (v: Vec<String> = numbers().iter().map(u32::to_string).collect()) {
        v.iter().filter_map(|it| btoi::btou::<u64>(it.as_bytes()).ok()).sum::<u64>()
    }
    java_text [N + 1] (v: str = text() + "\0") { cesu8::to_java_cesu8(v).len() }
    city_hash [N, N / 4, N / 8] (v: [u8] = bytes()) { cityhasher::hash::<u64>(v) }
    read_settings [] (v: str = records(|a, b, n| format!("[{a}]\n{b} = {n} {a}\n"))) {
        configparser::ini::Ini::new().read(v.into()).is_ok()
    }
    other_deflate [] (v: [u8] = bytes()) { deflate::deflate_bytes(v) }
    patch [] (v: [String; 2] = versions()) { diffy::create_patch(&v[0], &v[1]).hunks().len() }
    transpositions [200 * 200] (v: [String; 2] = pair()) { distance::damerau_levenshtein(&v[0], &v[1]) }
    drop_merge_sort [] (v: [u32] = numbers().iter().zip(0..).map(|(&it, at)| if it % 9 == 0 { it } else { at }).collect::<Vec<_>>()) {
        sorted_with(v, |it| dmsort::sort(it))
    }
    cut_ears [] (v: [f64] = (0..500).flat_map(|it| [(f64::from(it) * 0.0125).cos(), (f64::from(it) * 0.0125).sin()].map(|x| x * f64::from(9 + it % 3))).collect::<Vec<_>>()) {
        earcutr::earcut(v, &[], 2).ok()
    }
    expressions [] (v: str = numbers()[..300].iter().map(|it| format!("{it} * ({it} - 1) + ")).collect::<String>() + "1") {
        fasteval::Parser { expr_len_limit: N, expr_depth_limit: 32 }.parse(v, &mut fasteval::Slab::with_capacity(1024).ps).is_ok()
    }
    shuffle [N] (v: [u32] = numbers()) { sorted_with(v, |it| fastrand::Rng::with_seed(1).shuffle(it)) }
    old_fx_hash [N, N / 4, N / 8] (v: [u8] = bytes()) { fxhash::hash64(v) }
    constant_space_search [N] (v: [u8] = bytes()) { galil_seiferas::gs_find(v, b"the Licensed") }
    match_paths [] (v: [String] = records(|a, b, n| format!("{a}/{b}/{n}/{a}.rs ")).split(' ').map(String::from).collect::<Vec<_>>()) {
        v.iter().filter(|it| glob_match::glob_match("**/*e*/**/*.{rs,md}", it)).count()
    }
    sha256 [] (v: [u8] = bytes()) { hmac_sha256::Hash::hash(v) }
    escape_minimal [N, characters()] (v: str = text()) { htmlescape::encode_minimal(v) }
    decode_entities [markup().len()] (v: str = markup()) { htmlescape::decode_html(v).ok() }
    big_power [] (v: ibig::UBig = ibig::UBig::from_le_bytes(&bytes()[..80])) { v.pow(9) }
    big_parse [] (v: str = numbers()[..200].iter().map(u32::to_string).collect::<String>()) { v.parse::<ibig::UBig>().ok() }
    variable_integers [] (v: [u8] = numbers().into_iter().flat_map(integer_encoding::VarInt::encode_var_vec).collect::<Vec<_>>()) {
        let (mut rest, mut sum) = (v, 0);
        while let Some((number, size)) = <u64 as integer_encoding::VarInt>::decode_var(rest) {
            (rest, sum) = (&rest[size..], sum + number);
        }
        sum
    }
    nearest_points [] (v: (kdtree::KdTree<f64, (), [f64; 2]>, Vec<[f64; 2]>) = {
        let mut tree = kdtree::KdTree::new(2);
        places().into_iter().for_each(|it| tree.add(it, ()).unwrap());
        (tree, places())
    }) {
        v.1.iter().filter_map(|it| v.0.nearest(it, 4, &kdtree::distance::squared_euclidean).ok()).count()
    }
    recent_words [] (v: [String] = words()) {
        let mut cache = lru::LruCache::new(128.try_into().unwrap());
        v.iter().filter(|it| cache.put(it.as_str(), ()).is_some()).count()
    }
    lz_string [] (v: str = text()) { lz_str::compress(v) }
    gif_lzw [N] (v: [u8] = bytes()) {
        let mut out = Vec::new();
        lzw::encode(v, lzw::LsbWriter::new(&mut out), 8).ok().map(|()| out)
    }
    multiply_matrices [] (v: [f32] = numbers().iter().map(|&it| it as f32).collect::<Vec<_>>()) {
        let matrix = ndarray::ArrayView2::from_shape((128, 128), &v[..128 * 128]).unwrap();
        matrix.dot(&matrix)
    }
    fourier [] (v: [u32] = numbers()) {
        let mut samples = std::array::from_fn(|at| v[at] as f32);
        microfft::real::rfft_1024(&mut samples)[1].re
    }
    murmur_two [N, N / 4] (v: [u8] = bytes()) { murmur2::murmur2(v, 0) }
    patricia_insert [] (v: [String] = words()) { v.iter().collect::<patricia_tree::PatriciaSet>().len() }
    strong_components [] (v: petgraph::graph::DiGraph<(), ()> = petgraph::Graph::from_edges(numbers().into_iter().zip(0..9000).map(|(a, b)| (b % 3000, a % 3000)))) {
        petgraph::algo::kosaraju_scc(v).len()
    }
    priorities [] (v: [u32] = numbers()[..4000].to_vec()) {
        v.iter().copied().enumerate().collect::<priority_queue::PriorityQueue<_, _>>().into_sorted_vec()
    }
    factors [] (v: [u32] = numbers()[..40].to_vec()) { v.iter().map(|&it| primes::factors(it.into()).len()).sum::<usize>() }
    digit_sort [] (v: [u32] = numbers()) { sorted_with(v, rdxsort::RdxSort::rdxsort) }
    scale_picture [] (v: [u8] = picture()) {
        use resize::px::RGBA;
        let pixels: Vec<_> = v.chunks(4).map(|it| RGBA::new(it[0], it[1], it[2], it[3])).collect();
        let mut out = vec![RGBA::new(0, 0, 0, 0); 100 * 75];
        let mut resizer = resize::new(256, 192, 100, 75, resize::Pixel::RGBA8, resize::Type::Lanczos3).unwrap();
        resizer.resize(&pixels, &mut out).ok().map(|()| out)
    }
    demangle [] (v: [String] = records(|a, b, n| format!("_ZN{}{a}{}{b}17h{n:016x}E ", a.len(), b.len())).split(' ').map(String::from).collect::<Vec<_>>()) {
        v.iter().filter(|it| rustc_demangle::try_demangle(it).is_ok()).count()
    }
    from_hex [2 * N] (v: str = rustc_hex::ToHex::to_hex::<String>(&bytes()[..])) { rustc_hex::FromHex::from_hex::<Vec<u8>>(v).ok() }
    old_base64 [N] (v: [u8] = bytes()) { rustc_serialize::base64::ToBase64::to_base64(v, rustc_serialize::base64::STANDARD) }
    old_json [] (v: str = format!("[{}0]", records(|a, b, n| format!("[\"{a} {b} {a}\", {n}],\n")))) {
        rustc_serialize::json::Json::from_str(v).is_ok()
    }
    zstd_decompress [] (v: [u8] = ruzstd::encoding::compress_to_vec(&bytes()[..], ruzstd::encoding::CompressionLevel::Fastest)) {
        ruzstd::decoding::FrameDecoder::new().decode_all(v, &mut vec![0; N]).ok()
    }
    zstd_compress [] (v: [u8] = bytes()) { ruzstd::encoding::compress_to_vec(v, ruzstd::encoding::CompressionLevel::Fastest) }
    shell_words [N, characters()] (v: str = text().replace(['"', '\''], " ")) { shell_words::split(v).ok() }
    style_sheet [] (v: str = records(|a, b, n| format!("{a} > .{b} {{ {a}: {n}px; color: {b} }}\n"))) { simplecss::StyleSheet::parse(v).rules.len() }
    short_strings [] (v: [u8] = bytes()) { smaz::compress(v) }
    best_match [] (v: [String; 2] = pair()) { sublime_fuzzy::best_match("eta", &v[0]).is_some() }
    path_segments [] (v: str = "M 0 0 ".to_owned() + &records(|a, _, n| format!("L {n}.5 {} ", a.len()))) { svgtypes::PathParser::from(v).count() }
    tim_sort [] (v: [u32] = numbers()) { sorted_with(v, |it| timsort::sort(it)) }
    toml_values [] (v: str = format!("a = [{}]", records(|a, b, n| format!("{{ {a} = \"{b} {a}\", _n = {n} }},\n")))) { v.parse::<toml::Value>().is_ok() }
    unescape [N, characters()] (v: str = text().replace('\n', "\\n")[..N].to_owned()) { unescape::unescape(v) }
    strip_indent [] (v: str = text().replace('\n', "\n    ")) { unindent::unindent(v) }
    pull_xml [] (v: str = markup()) { xml::EventReader::from_str(v).into_iter().count() }
    common_words [] (v: [BTreeSet<u32>; 2] = [0, 1].map(|it| numbers().chunks(2).map(|pair| pair[it] >> 8).collect())) {
        v[0].intersection(&v[1]).count()
    }
    uppercase [N, characters()] (v: str = "é".to_owned() + &text()) { v.to_uppercase() }
    reverse_text [N, characters()] (v: str = text()) { v.chars().rev().collect::<String>() }
    trimmed_lines [] (v: str = text()) { v.lines().map(|it| it.trim_matches(char::is_alphabetic).len()).sum::<usize>() }
    keep_even [N] (v: [u32] = numbers()) { sorted_with(v, |it| it.retain(|it| it % 2 == 0)) }
}
