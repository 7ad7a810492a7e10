/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RUST_RDMA_OPS_H
#define RUST_RDMA_OPS_H

#include <rdma/ib_verbs.h>

/*
 * The Rust side of struct ib_device_ops. Enums are passed as integers: Rust
 * code in a module cannot give them the CFI type that the core's calls expect.
 */
struct rust_ib_handlers {
	int (*query_device)(struct ib_device *device, struct ib_device_attr *attr,
			    struct ib_udata *udata);
	int (*modify_device)(struct ib_device *device, int mask, struct ib_device_modify *attr);
	int (*query_port)(struct ib_device *device, u32 port, struct ib_port_attr *attr);
	int (*get_port_immutable)(struct ib_device *device, u32 port,
				  struct ib_port_immutable *attr);
	int (*query_pkey)(struct ib_device *device, u32 port, u16 index, u16 *pkey);
	int (*add_gid)(const struct ib_gid_attr *attr, void **context);
	int (*del_gid)(const struct ib_gid_attr *attr, void **context);
	struct rdma_hw_stats *(*alloc_hw_port_stats)(struct ib_device *device, u32 port);
	int (*get_hw_stats)(struct ib_device *device, struct rdma_hw_stats *stats, u32 port,
			    int index);
	int (*process_mad)(struct ib_device *device, int flags, u32 port, const struct ib_wc *wc,
			   const struct ib_grh *grh, const struct ib_mad *request,
			   struct ib_mad *reply, size_t *reply_size, u16 *pkey_index);
	void (*dealloc_driver)(struct ib_device *device);
	int (*alloc_ucontext)(struct ib_ucontext *context, struct ib_udata *udata);
	void (*dealloc_ucontext)(struct ib_ucontext *context);
	int (*mmap)(struct ib_ucontext *context, struct vm_area_struct *vma);
	int (*alloc_pd)(struct ib_pd *pd, struct ib_udata *udata);
	int (*dealloc_pd)(struct ib_pd *pd, struct ib_udata *udata);
	int (*create_ah)(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata);
	int (*query_ah)(struct ib_ah *ah, struct rdma_ah_attr *attr);
	int (*destroy_ah)(struct ib_ah *ah, u32 flags);
	int (*create_cq)(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			 struct uverbs_attr_bundle *bundle);
	int (*resize_user_cq)(struct ib_cq *cq, unsigned int entries, struct ib_udata *udata);
	int (*poll_cq)(struct ib_cq *cq, int count, struct ib_wc *wc);
	int (*req_notify_cq)(struct ib_cq *cq, u32 flags);
	int (*pre_destroy_cq)(struct ib_cq *cq);
	int (*destroy_cq)(struct ib_cq *cq, struct ib_udata *udata);
	int (*create_srq)(struct ib_srq *srq, struct ib_srq_init_attr *attr,
			  struct ib_udata *udata);
	int (*modify_srq)(struct ib_srq *srq, struct ib_srq_attr *attr, u32 mask,
			  struct ib_udata *udata);
	int (*query_srq)(struct ib_srq *srq, struct ib_srq_attr *attr);
	int (*post_srq_recv)(struct ib_srq *srq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad);
	int (*destroy_srq)(struct ib_srq *srq, struct ib_udata *udata);
	int (*create_qp)(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata);
	int (*modify_qp)(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata);
	int (*query_qp)(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			struct ib_qp_init_attr *init);
	int (*post_send)(struct ib_qp *qp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad);
	int (*post_recv)(struct ib_qp *qp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad);
	int (*attach_mcast)(struct ib_qp *qp, union ib_gid *gid, u16 lid);
	int (*detach_mcast)(struct ib_qp *qp, union ib_gid *gid, u16 lid);
	int (*fill_res_qp_entry)(struct sk_buff *message, struct ib_qp *qp);
	int (*destroy_qp)(struct ib_qp *qp, struct ib_udata *udata);
	struct ib_mr *(*get_dma_mr)(struct ib_pd *pd, int access);
	struct ib_mr *(*reg_user_mr)(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				     struct ib_dmah *dmah, struct ib_udata *udata);
	struct ib_mr *(*rereg_user_mr)(struct ib_mr *mr, int flags, u64 start, u64 length, u64 iova,
				       int access, struct ib_pd *pd, struct ib_udata *udata);
	struct ib_mr *(*alloc_mr)(struct ib_pd *pd, u32 kind, u32 max_pages);
	int (*map_mr_sg)(struct ib_mr *mr, struct scatterlist *sg, int count, unsigned int *offset);
	int (*advise_mr)(struct ib_pd *pd, u32 advice, u32 flags, struct ib_sge *list, u32 count,
			 struct uverbs_attr_bundle *bundle);
	int (*dereg_mr)(struct ib_mr *mr, struct ib_udata *udata);
	int (*alloc_mw)(struct ib_mw *mw, struct ib_udata *udata);
	int (*dealloc_mw)(struct ib_mw *mw);
	ssize_t (*show_parent)(struct ib_device *device, char *page);
};

struct rust_ib_device {
	struct ib_device core;
	const struct rust_ib_handlers *handlers;
};

/* Points every operation of the device at a shim that calls its handlers. */
void rust_ib_bridge_ops(struct rust_ib_device *device);

#endif
