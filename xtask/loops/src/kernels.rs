//! Plain loops, as users write them. The odds and trips were set by these too.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hint::black_box;

use crate::input::*;

const SIDE: usize = 96;

fn floats() -> Vec<f64> {
    numbers().into_iter().map(|it| f64::from(it % 1000) / 1000.0).collect()
}

fn singles() -> Vec<f32> {
    floats().into_iter().map(|it| it as f32).collect()
}

fn rows() -> Vec<Vec<f64>> {
    floats().chunks(SIDE).take(SIDE).map(Vec::from).collect()
}

/// The neighbours of each node.
fn network() -> Vec<Vec<u32>> {
    let nodes = |row: &[u32]| row.iter().map(|it| it.wrapping_mul(2654435761) % 4096).collect();
    numbers().chunks(12).map(nodes).collect()
}

#[cold]
#[inline(always)]
fn rarely() {}

cases! {
    matrix_product [] (v: [f64] = floats()) {
        let n = black_box(SIDE);
        let mut c = vec![0.0; n * n];
        for i in 0..n {
            for j in 0..n {
                c[i * n + j] = (0..n).map(|k| v[i * n + k] * v[k * n + j]).sum();
            }
        }
        c
    }
    matrix_product_by_rows [] (v: [f32] = singles()) {
        let n = black_box(SIDE);
        let mut c = vec![0.0; n * n];
        for (out, a) in c.chunks_exact_mut(n).zip(v.chunks_exact(n)) {
            for (x, b) in a.iter().zip(v.chunks_exact(n)) {
                out.iter_mut().zip(b).for_each(|(out, y)| *out += x * y);
            }
        }
        c
    }
    matrix_product_indexed [] (v: [Vec<f64>] = rows()) {
        let n = v.len();
        let mut c = vec![vec![0.0; n]; n];
        for i in 0..n {
            for j in 0..n {
                for k in 0..n {
                    c[i][j] += v[i][k] * v[k][j];
                }
            }
        }
        c
    }
    matrix_times_vector [] (v: [Vec<f64>] = rows()) {
        v.iter().map(|row| row.iter().zip(&v[0]).map(|(a, b)| a * b).sum()).fold(0.0, f64::max)
    }
    eliminate [] (v: [Vec<f64>] = rows()) {
        let mut m = v.to_vec();
        for pivot in 0..m.len() {
            let (above, below) = m.split_at_mut(pivot + 1);
            for row in below {
                let factor = row[pivot] / (above[pivot][pivot].abs() + 9.0);
                (pivot..row.len()).for_each(|at| row[at] -= factor * above[pivot][at]);
            }
        }
        m
    }
    transpose [] (v: [u32] = numbers()) {
        let (width, height) = black_box((256, 192));
        let mut out = vec![0; v.len()];
        for y in 0..height {
            for x in 0..width {
                out[x * height + y] = v[y * width + x];
            }
        }
        out
    }
    stencil [] (v: [f32] = singles()) {
        let (width, mut out) = (black_box(256), vec![0.0; v.len()]);
        for y in 1..v.len() / width - 1 {
            for at in y * width + 1..(y + 1) * width - 1 {
                out[at] = (v[at - 1] + v[at + 1] + v[at - width] + v[at + width]) * 0.25;
            }
        }
        out
    }
    filter [] (v: [f32] = singles()) {
        let taps = &v[..black_box(31)];
        let tap = |window: &[f32]| window.iter().zip(taps).map(|(a, b)| a * b).sum();
        v.windows(taps.len()).map(tap).collect::<Vec<f32>>()
    }
    blur [] (v: [u8] = picture()) {
        let (width, radius, mut out) = (black_box(1024), black_box(4), vec![0; v.len()]);
        for (row, out) in v.chunks(width).zip(out.chunks_mut(width)) {
            for x in radius..row.len() - radius {
                let sum: usize = (x - radius..=x + radius).map(|it| usize::from(row[it])).sum();
                out[x] = (sum / (2 * radius + 1)) as u8;
            }
        }
        out
    }
    attract [] (v: [f64] = floats()[..900].to_vec()) {
        let mut forces = vec![[0.0; 3]; v.len() / 3];
        for (force, a) in forces.iter_mut().zip(v.chunks_exact(3)) {
            for b in v.chunks_exact(3) {
                let d = [b[0] - a[0], b[1] - a[1], b[2] - a[2]];
                let square = d.iter().map(|it| it * it).sum::<f64>() + 0.01;
                (0..3).for_each(|it| force[it] += d[it] / (square * square.sqrt()));
            }
        }
        forces
    }
    mandelbrot [] (side: usize = 64) {
        let mut total = 0;
        for y in 0..*side {
            for x in 0..*side {
                let c = [x, y].map(|it| 3.0 * it as f64 / *side as f64 - 1.8);
                let (mut z, mut steps) = ([0.0; 2], 0);
                while steps < 500 && z[0] * z[0] + z[1] * z[1] < 4.0 {
                    z = [z[0] * z[0] - z[1] * z[1] + c[0], 2.0 * z[0] * z[1] + c[1]];
                    steps += 1;
                }
                total += steps;
            }
        }
        total
    }
    nearest_centres [] (v: [f32] = singles()) {
        let size = black_box(24);
        let mut counts = [0; 16];
        for point in v.chunks_exact(size) {
            let mut best = (f32::MAX, 0);
            for (number, centre) in v.chunks_exact(size).take(16).enumerate() {
                let distance = point.iter().zip(centre).map(|(a, b)| (a - b) * (a - b)).sum();
                best = if distance < best.0 { (distance, number) } else { best };
            }
            counts[best.1] += 1;
        }
        counts
    }
    polynomials [] (v: [f64] = floats()) {
        let terms = &v[..black_box(12)];
        v.iter().map(|x| terms.iter().fold(0.0, |sum, it| sum * x + it)).sum::<f64>()
    }
    dot_by_lanes [] (v: [f32] = singles()) {
        let (chunks, mut sums) = (v.chunks_exact(8), [0.0; 8]);
        let rest: f32 = chunks.remainder().iter().map(|it| it * it).sum();
        chunks.for_each(|it| sums.iter_mut().zip(it).for_each(|(sum, x)| *sum += x * x));
        sums.iter().sum::<f32>() + rest
    }
    variance [] (v: [f64] = floats()) {
        let mean = v[..black_box(64)].iter().sum::<f64>() / 64.0;
        v.iter().map(|it| (it - mean).powi(2)).sum::<f64>()
    }
    knapsack [] (v: [u32] = numbers()) {
        let mut best = vec![0; black_box(2000)];
        for item in v.chunks_exact(2).take(100) {
            let (weight, value) = (item[0] as usize % 64 + 1, item[1] % 100);
            for room in (weight..best.len()).rev() {
                best[room] = best[room].max(best[room - weight] + value);
            }
        }
        best
    }
    all_distances [] (v: [u32] = numbers()) {
        let n = black_box(64);
        let mut d: Vec<_> = v[..n * n].iter().map(|it| it % 99).collect();
        for k in 0..n {
            for i in 0..n {
                (0..n).for_each(|j| d[i * n + j] = d[i * n + j].min(d[i * n + k] + d[k * n + j]));
            }
        }
        d
    }
    cross_out [] (limit: usize = N) {
        let mut is_prime = vec![true; *limit];
        for it in 2..*limit {
            if is_prime[it] {
                (it * it..*limit).step_by(it).for_each(|at| is_prime[at] = false);
            }
        }
        is_prime
    }
    insertion_sort [] (v: [u32] = numbers()[..600].to_vec()) {
        let mut v = v.to_vec();
        for mut at in 1..v.len() {
            while at > 0 && v[at - 1] > v[at] {
                v.swap(at - 1, at);
                at -= 1;
            }
        }
        v
    }
    commonest_byte [] (v: [u8] = bytes()) {
        let mut counts = [0_u32; 256];
        v.iter().for_each(|&it| counts[usize::from(it)] += 1);
        (0..256).max_by_key(|&it| counts[it])
    }
    checksum_by_table [] (v: [u8] = bytes()) {
        let (polynomial, mut table) = (black_box(0xedb8_8320_u32), [0; 256]);
        for (entry, byte) in table.iter_mut().zip(0..) {
            *entry = (0..8).fold(byte, |it, _| it >> 1 ^ polynomial * (it & 1));
        }
        v.iter().fold(!0, |sum: u32, &it| sum >> 8 ^ table[usize::from(sum as u8 ^ it)])
    }
    hash_each_word [] (v: [String] = words()) {
        let hash = |it: &String| it.bytes().fold(7_u64, |sum, it| sum.wrapping_mul(31) ^ u64::from(it));
        v.iter().map(hash).fold(0, u64::wrapping_add)
    }
    collatz [] (limit: u64 = 2000) {
        let step = |&it: &u64| (it > 1).then(|| if it % 2 == 0 { it / 2 } else { 3 * it + 1 });
        (1..*limit).map(|it| std::iter::successors(Some(it), step).count()).max()
    }
    breadth_first [] (v: [Vec<u32>] = network()) {
        let (mut depths, mut queue) = (vec![u32::MAX; v.len()], std::collections::VecDeque::from([0]));
        depths[0] = 0;
        while let Some(node) = queue.pop_front() {
            for &next in &v[node] {
                if depths[next as usize] == u32::MAX {
                    depths[next as usize] = depths[node] + 1;
                    queue.push_back(next as usize);
                }
            }
        }
        depths
    }
    sparse_product [] (v: [Vec<u32>] = network()) {
        let x = black_box(vec![0.5; v.len()]);
        v.iter().map(|row| row.iter().map(|&it| x[it as usize]).sum::<f64>()).fold(0.0, f64::max)
    }
    life [] (v: [u8] = bytes()) {
        let (width, mut alive) = (black_box(256), 0);
        for y in 1..v.len() / width - 1 {
            for x in 1..width - 1 {
                let row = |y: usize| v[y * width + x - 1..][..3].iter().map(|it| it & 1).sum::<u8>();
                alive += u32::from(row(y - 1) + row(y) + row(y + 1) == 3);
            }
        }
        alive
    }
    tree_values [] (v: BTreeMap<u32, u64> = numbers().into_iter().zip(0..3000).collect()) {
        v.values().sum::<u64>()
    }
    tree_gaps [] (v: BTreeSet<u32> = numbers().into_iter().take(3000).collect()) {
        let (mut last, mut widest) = (0, 0);
        for &it in v {
            (last, widest) = (it, widest.max(it - last));
        }
        widest
    }
    table_entries [] (v: HashMap<u32, u64> = numbers().into_iter().zip(0..3000).collect()) {
        v.iter().map(|(&key, value)| u64::from(key) * value).max()
    }
    window_maxima [] (v: [u32] = numbers()) {
        let (mut window, mut sum) = (VecDeque::<usize>::new(), 0_u32);
        for (at, &value) in v.iter().enumerate() {
            while window.back().is_some_and(|&it| v[it] <= value) {
                window.pop_back();
            }
            window.push_back(at);
            if window[0] + 64 <= at {
                window.pop_front();
            }
            sum ^= v[window[0]];
        }
        sum
    }
    rare_division [] (v: [u32] = numbers()) {
        v.iter().fold(1_u32, |sum, &it| match it % 512 == 77 {
            true => {
                rarely();
                (!sum / it) ^ black_box(!sum / (it >> 3 | 1))
            }
            false => sum.wrapping_mul(3) ^ it,
        })
    }
    rare_rescaling [] (v: [u8] = bytes()) {
        let (mut counts, mut total) = ([0_u32; 256], 0);
        for &byte in v {
            counts[usize::from(byte)] += 1;
            total += 1;
            if total > 20_000 {
                rarely();
                counts.iter_mut().for_each(|it| *it /= 2);
                total = counts.iter().sum();
            }
        }
        counts
    }
}
