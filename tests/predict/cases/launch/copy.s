; Each of the first 262,144 workgroups copies 4 KiB. The third argument is the bytes from one workgroup's part to the next.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
copy:
	s_cmp_lt_u32 s2, 0x40000
	s_cbranch_scc0 .Ldone
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	s_load_dword s8, s[0:1], 0x10
	v_lshlrev_b32_e32 v0, 4, v0
	s_waitcnt lgkmcnt(0)
	s_mul_i32 s8, s8, s2
	v_add_u32_e32 v0, s8, v0
	global_load_dwordx4 v[2:5], v0, s[6:7]
	s_waitcnt vmcnt(0)
	global_store_dwordx4 v0, v[2:5], s[4:5]
.Ldone:
	s_endpgm
	.amdhsa_kernel copy
		.amdhsa_kernarg_size 20
		.amdhsa_user_sgpr_count 2
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_system_sgpr_workgroup_id_x 1
		.amdhsa_next_free_vgpr 8
		.amdhsa_next_free_sgpr 16
		.amdhsa_accum_offset 8
	.end_amdhsa_kernel
	.amdgpu_metadata
---
amdhsa.kernels:
  - .args:
      - {.name: target, .offset: 0, .size: 8, .value_kind: global_buffer}
      - {.name: source, .offset: 8, .size: 8, .value_kind: global_buffer}
      - {.name: pitch, .offset: 16, .size: 4, .value_kind: by_value}
    .kernarg_segment_size: 20
    .max_flat_workgroup_size: 256
    .name: copy
    .symbol: copy.kd
...
	.end_amdgpu_metadata
