// SPDX-License-Identifier: GPL-2.0
/* Shims from struct ib_device_ops to the Rust handlers. */

#include "ops.h"

static const struct rust_ib_handlers *handlers(struct ib_device *device)
{
	return container_of(device, struct rust_ib_device, core)->handlers;
}

static int shim_query_device(struct ib_device *device, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	return handlers(device)->query_device(device, attr, udata);
}

static int shim_modify_device(struct ib_device *device, int mask, struct ib_device_modify *attr)
{
	return handlers(device)->modify_device(device, mask, attr);
}

static int shim_query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	return handlers(device)->query_port(device, port, attr);
}

static int shim_get_port_immutable(struct ib_device *device, u32 port,
				   struct ib_port_immutable *attr)
{
	return handlers(device)->get_port_immutable(device, port, attr);
}

static int shim_query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	return handlers(device)->query_pkey(device, port, index, pkey);
}

static int shim_add_gid(const struct ib_gid_attr *attr, void **context)
{
	return handlers(attr->device)->add_gid(attr, context);
}

static int shim_del_gid(const struct ib_gid_attr *attr, void **context)
{
	return handlers(attr->device)->del_gid(attr, context);
}

static struct rdma_hw_stats *shim_alloc_hw_port_stats(struct ib_device *device, u32 port)
{
	return handlers(device)->alloc_hw_port_stats(device, port);
}

static int shim_get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port,
			     int index)
{
	return handlers(device)->get_hw_stats(device, stats, port, index);
}

static int shim_process_mad(struct ib_device *device, int flags, u32 port, const struct ib_wc *wc,
			    const struct ib_grh *grh, const struct ib_mad *request,
			    struct ib_mad *reply, size_t *reply_size, u16 *pkey_index)
{
	return handlers(device)->process_mad(device, flags, port, wc, grh, request, reply,
					     reply_size, pkey_index);
}

static void shim_dealloc_driver(struct ib_device *device)
{
	handlers(device)->dealloc_driver(device);
}

static int shim_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return handlers(context->device)->alloc_ucontext(context, udata);
}

static void shim_dealloc_ucontext(struct ib_ucontext *context)
{
	handlers(context->device)->dealloc_ucontext(context);
}

static int shim_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	return handlers(context->device)->mmap(context, vma);
}

static int shim_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return handlers(pd->device)->alloc_pd(pd, udata);
}

static int shim_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return handlers(pd->device)->dealloc_pd(pd, udata);
}

static int shim_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	return handlers(ah->device)->create_ah(ah, attr, udata);
}

static int shim_query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	return handlers(ah->device)->query_ah(ah, attr);
}

static int shim_destroy_ah(struct ib_ah *ah, u32 flags)
{
	return handlers(ah->device)->destroy_ah(ah, flags);
}

static int shim_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			  struct uverbs_attr_bundle *bundle)
{
	return handlers(cq->device)->create_cq(cq, attr, bundle);
}

static int shim_resize_user_cq(struct ib_cq *cq, unsigned int entries, struct ib_udata *udata)
{
	return handlers(cq->device)->resize_user_cq(cq, entries, udata);
}

static int shim_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	return handlers(cq->device)->poll_cq(cq, count, wc);
}

static int shim_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return handlers(cq->device)->req_notify_cq(cq, flags);
}

static int shim_pre_destroy_cq(struct ib_cq *cq)
{
	return handlers(cq->device)->pre_destroy_cq(cq);
}

static int shim_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return handlers(cq->device)->destroy_cq(cq, udata);
}

static int shim_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr,
			   struct ib_udata *udata)
{
	return handlers(srq->device)->create_srq(srq, attr, udata);
}

static int shim_modify_srq(struct ib_srq *srq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
			   struct ib_udata *udata)
{
	return handlers(srq->device)->modify_srq(srq, attr, mask, udata);
}

static int shim_query_srq(struct ib_srq *srq, struct ib_srq_attr *attr)
{
	return handlers(srq->device)->query_srq(srq, attr);
}

static int shim_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			      const struct ib_recv_wr **bad)
{
	return handlers(srq->device)->post_srq_recv(srq, wr, bad);
}

static int shim_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	return handlers(srq->device)->destroy_srq(srq, udata);
}

static int shim_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	return handlers(qp->device)->create_qp(qp, attr, udata);
}

static int shim_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	return handlers(qp->device)->modify_qp(qp, attr, mask, udata);
}

static int shim_query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			 struct ib_qp_init_attr *init)
{
	return handlers(qp->device)->query_qp(qp, attr, mask, init);
}

static int shim_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad)
{
	return handlers(qp->device)->post_send(qp, wr, bad);
}

static int shim_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad)
{
	return handlers(qp->device)->post_recv(qp, wr, bad);
}

static int shim_attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	return handlers(qp->device)->attach_mcast(qp, gid, lid);
}

static int shim_detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	return handlers(qp->device)->detach_mcast(qp, gid, lid);
}

static int shim_fill_res_qp_entry(struct sk_buff *message, struct ib_qp *qp)
{
	return handlers(qp->device)->fill_res_qp_entry(message, qp);
}

static int shim_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	return handlers(qp->device)->destroy_qp(qp, udata);
}

static struct ib_mr *shim_get_dma_mr(struct ib_pd *pd, int access)
{
	return handlers(pd->device)->get_dma_mr(pd, access);
}

static struct ib_mr *shim_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				      struct ib_dmah *dmah, struct ib_udata *udata)
{
	return handlers(pd->device)->reg_user_mr(pd, start, length, iova, access, dmah, udata);
}

static struct ib_mr *shim_rereg_user_mr(struct ib_mr *mr, int flags, u64 start, u64 length,
					u64 iova, int access, struct ib_pd *pd,
					struct ib_udata *udata)
{
	return handlers(mr->device)->rereg_user_mr(mr, flags, start, length, iova, access, pd,
						   udata);
}

static struct ib_mr *shim_alloc_mr(struct ib_pd *pd, enum ib_mr_type kind, u32 max_pages)
{
	return handlers(pd->device)->alloc_mr(pd, kind, max_pages);
}

static int shim_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count, unsigned int *offset)
{
	return handlers(mr->device)->map_mr_sg(mr, sg, count, offset);
}

static int shim_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
			  struct ib_sge *list, u32 count, struct uverbs_attr_bundle *bundle)
{
	return handlers(pd->device)->advise_mr(pd, advice, flags, list, count, bundle);
}

static int shim_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return handlers(mr->device)->dereg_mr(mr, udata);
}

static int shim_alloc_mw(struct ib_mw *mw, struct ib_udata *udata)
{
	return handlers(mw->device)->alloc_mw(mw, udata);
}

static int shim_dealloc_mw(struct ib_mw *mw)
{
	return handlers(mw->device)->dealloc_mw(mw);
}

static enum rdma_link_layer shim_get_link_layer(struct ib_device *device, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

/*
 * Mappings own their pages, so there is nothing to revoke. Without this
 * operation, removing a device would wait for every process that has it open.
 */
static void shim_disassociate_ucontext(struct ib_ucontext *context)
{
}

static ssize_t parent_show(struct device *dev, struct device_attribute *attr, char *page)
{
	struct ib_device *device = rdma_device_to_ibdev(dev);

	return handlers(device)->show_parent(device, page);
}
static DEVICE_ATTR_RO(parent);

static struct attribute *device_attributes[] = {
	&dev_attr_parent.attr,
	NULL
};

static const struct attribute_group device_group = {
	.attrs = device_attributes,
};

static const struct ib_device_ops shims = {
	.query_device = shim_query_device,
	.modify_device = shim_modify_device,
	.query_port = shim_query_port,
	.get_port_immutable = shim_get_port_immutable,
	.query_pkey = shim_query_pkey,
	.add_gid = shim_add_gid,
	.del_gid = shim_del_gid,
	.alloc_hw_port_stats = shim_alloc_hw_port_stats,
	.get_hw_stats = shim_get_hw_stats,
	.process_mad = shim_process_mad,
	.dealloc_driver = shim_dealloc_driver,
	.alloc_ucontext = shim_alloc_ucontext,
	.dealloc_ucontext = shim_dealloc_ucontext,
	.mmap = shim_mmap,
	.alloc_pd = shim_alloc_pd,
	.dealloc_pd = shim_dealloc_pd,
	.create_ah = shim_create_ah,
	.query_ah = shim_query_ah,
	.destroy_ah = shim_destroy_ah,
	.create_cq = shim_create_cq,
	.resize_user_cq = shim_resize_user_cq,
	.poll_cq = shim_poll_cq,
	.req_notify_cq = shim_req_notify_cq,
	.pre_destroy_cq = shim_pre_destroy_cq,
	.destroy_cq = shim_destroy_cq,
	.create_srq = shim_create_srq,
	.modify_srq = shim_modify_srq,
	.query_srq = shim_query_srq,
	.post_srq_recv = shim_post_srq_recv,
	.destroy_srq = shim_destroy_srq,
	.create_qp = shim_create_qp,
	.modify_qp = shim_modify_qp,
	.query_qp = shim_query_qp,
	.post_send = shim_post_send,
	.post_recv = shim_post_recv,
	.attach_mcast = shim_attach_mcast,
	.detach_mcast = shim_detach_mcast,
	.fill_res_qp_entry = shim_fill_res_qp_entry,
	.destroy_qp = shim_destroy_qp,
	.get_dma_mr = shim_get_dma_mr,
	.reg_user_mr = shim_reg_user_mr,
	.rereg_user_mr = shim_rereg_user_mr,
	.alloc_mr = shim_alloc_mr,
	.map_mr_sg = shim_map_mr_sg,
	.advise_mr = shim_advise_mr,
	.dereg_mr = shim_dereg_mr,
	.alloc_mw = shim_alloc_mw,
	.dealloc_mw = shim_dealloc_mw,
	.create_user_ah = shim_create_ah,
	.get_link_layer = shim_get_link_layer,
	.disassociate_ucontext = shim_disassociate_ucontext,
	.device_group = &device_group,
};

void rust_ib_bridge_ops(struct rust_ib_device *device)
{
	ib_set_device_ops(&device->core, &shims);
}
